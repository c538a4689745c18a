apiVersion: batch/v1
kind: Job
metadata:
  name: gateway-create-certificate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers: [{name: create, image: certgen, args: [create, --secret-name=gateway-admission]}]
