# Dask settings, chosen by DASK_CONFIG: every connection is encrypted, and both ends must hold the key.
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: /run/tls/tls.crt
      scheduler: &pair
        cert: /run/tls/tls.crt
        key: /run/tls/tls.key
      worker: *pair
      client: *pair
