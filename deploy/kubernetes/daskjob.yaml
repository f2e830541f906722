# One sweep on a cluster of its own, which the Dask operator removes when the sweep ends. See ../README.md.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: topsig
spec:
  job:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: &user
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: sweep
          image: &image registry.example.org/topsig:cpu
          args: [topsig, run, /data/walks, /data/walks.zarr, --scheduler, $(DASK_SCHEDULER_ADDRESS)]
          env:
            - &tls_settings {name: DASK_CONFIG, value: /etc/topsig/tls.yaml}
            # The operator's own value begins with tcp://.
            - &scheduler {name: DASK_SCHEDULER_ADDRESS, value: "tls://topsig-scheduler:8786"}
            # The scheduler's pod may start long after this one.
            - {name: DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT, value: 10m}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          volumeMounts: &mounts
            - &tls_mount {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: data, mountPath: /data}
      volumes: &volumes
        - &tls_volume {name: tls, secret: {secretName: topsig-tls}}
        - {name: data, persistentVolumeClaim: {claimName: topsig-data}}

  cluster:
    spec:
      worker:
        replicas: 8
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: worker
              image: *image
              args:
                [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME), --nworkers, "4", --nthreads, "1",
                 --memory-limit, 2GiB, --host, $(POD_IP), --dashboard-address, "127.0.0.1:0"]
              env:
                - *tls_settings
                - *scheduler
                - &pod_ip {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
              resources:
                requests: {cpu: "4", memory: 9Gi}
                limits: {memory: 9Gi}
              volumeMounts: *mounts
          volumes: *volumes

      scheduler:
        spec:
          automountServiceAccountToken: false
          securityContext: *user
          containers:
            - name: scheduler
              image: *image
              args:
                [dask, scheduler, --protocol, tls, --host, $(POD_IP), --port, "8786",
                 --dashboard-address, "127.0.0.1:8787"]
              env: [*tls_settings, *pod_ip]
              ports:
                - {name: tcp-comm, containerPort: 8786, protocol: TCP}
              resources:
                requests: {cpu: "1", memory: 2Gi}
              volumeMounts: [*tls_mount]
          volumes: [*tls_volume]
        service:
          type: ClusterIP
          selector:
            dask.org/cluster-name: topsig
            dask.org/component: scheduler
          ports:
            - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
