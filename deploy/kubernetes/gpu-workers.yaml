# GPU workers that join the cluster of daskjob.yaml, and are removed with it. Each pod has one card.
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: topsig-gpu
spec:
  cluster: topsig
  worker:
    replicas: 2
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: registry.example.org/topsig:cuda
          args:
            [dask, cuda, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME), --nthreads, "8",
             --memory-limit, 30GiB, --host, $(POD_IP), --dashboard-address, "127.0.0.1:0"]
          env:
            - {name: DASK_CONFIG, value: /etc/topsig/tls.yaml}
            - {name: DASK_SCHEDULER_ADDRESS, value: "tls://topsig-scheduler:8786"}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources:
            requests: {cpu: "8", memory: 32Gi}
            limits: {nvidia.com/gpu: "1", memory: 32Gi}
          volumeMounts:
            - {name: tls, mountPath: /run/tls, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - {name: tls, secret: {secretName: topsig-tls}}
        - {name: data, persistentVolumeClaim: {claimName: topsig-data}}
