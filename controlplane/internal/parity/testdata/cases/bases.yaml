# The valid objects that the cases start from. Every other file in this directory maps a case name
# to one step or a list of steps. A step is a line, with or without a payload:
#
#   VERB BASE[/SUBRESOURCE] STATUS [OPTION...]: {dotted.path: value, ...}
#
# STATUS is "any", or what the reference must answer; otherwise recording fails.
#
#   create, put, apply    send the base with the payload's paths set (null removes a path)
#   update                PUT the latest returned object, resourceVersion included, with the paths set
#   merge, strategic      send the payload's paths as a patch
#   json                  send the payload, a list of operations, as a JSON patch
#   delete, deleteall     the payload is the DeleteOptions
#   get, list
#
# Options; any other KEY=VALUE goes into the query (dryRun=All, fieldManager=a, fieldSelector=...):
#   table                 compare the Table form too
#   bare                  start from the base's apiVersion, kind and name alone
#   name=NAME, as=USER    another name than the base's; impersonation
#   group=GROUP           the impersonated user's group
#   message               compare an error's message too
#   retry[=TEXT]          repeat until STATUS (and TEXT) comes, as the reference reads caches
#   ignore=PATH,...       leave these out of the comparison
#
# Steps without a request: "namespace: {labels}" moves the case into a namespace of its own, "pause"
# lets the reference's caches catch up, and "alone" marks a case that no other may run beside.
#
# $name is unique to the case, and names every base by default. $ns is the namespace, $x64 is
# 64 letters, $last.PATH is a value of the latest returned object. A path may start with a shorthand
# from "paths". API groups made by cases end in .apidiff.test. What a case creates is deleted after it.
#
# "racy" lists what the API server writes in the background. Those paths are not compared.
paths:
  C: spec.containers.0
  T: spec.template.spec
  TC: spec.template.spec.containers.0
  P: spec.ports.0
  V: spec.versions.0
  S: spec.versions.0.schema.openAPIV3Schema.properties.spec

bases:
  pod: {apiVersion: v1, kind: Pod, spec: {containers: [&app {name: app, image: "nginx:1.27"}]}}
  # No scheduler picks this one up, so its updates and status can be compared in full.
  idle: {apiVersion: v1, kind: Pod, spec: {schedulerName: nobody, containers: [*app]}}
  podtemplate: {apiVersion: v1, kind: PodTemplate, template: &template {metadata: {labels: {app: $name}}, spec: {containers: [*app]}}}
  rc: {apiVersion: v1, kind: ReplicationController, spec: {template: *template}}
  svc: {apiVersion: v1, kind: Service, spec: {selector: {app: web}, ports: [{port: 80}]}}
  endpoints: {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 192.0.2.10}], ports: [{port: 80}]}]}
  cm: {apiVersion: v1, kind: ConfigMap, data: {colour: blue}}
  secret: {apiVersion: v1, kind: Secret, data: {password: aHVudGVyMg==}}
  sa: {apiVersion: v1, kind: ServiceAccount}
  ns: {apiVersion: v1, kind: Namespace}
  node: {apiVersion: v1, kind: Node}
  event: {apiVersion: v1, kind: Event, involvedObject: {kind: Pod, name: web, namespace: $ns}, reason: Pulled, message: done, type: Normal}
  limits: {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: Container, max: {cpu: "2"}}]}}
  quota: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {pods: "1000"}}}
  pvc:
    apiVersion: v1
    kind: PersistentVolumeClaim
    spec: {storageClassName: $name, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  pv:
    apiVersion: v1
    kind: PersistentVolume
    spec: {storageClassName: $name, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}

  deploy:
    apiVersion: apps/v1
    kind: Deployment
    spec: &workload {selector: {matchLabels: {app: $name}}, template: *template}
  rs: {apiVersion: apps/v1, kind: ReplicaSet, spec: *workload}
  sts: {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}
  ds: {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
  revision: {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {spec: {replicas: 1}}}
  job: {apiVersion: batch/v1, kind: Job, spec: &job {template: {spec: {restartPolicy: Never, containers: [*app]}}}}
  cronjob: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "0 3 29 2 *", jobTemplate: {spec: *job}}}
  hpa: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: &hpa {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
  hpa1: {apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, spec: *hpa}
  pdb: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, selector: {matchLabels: {app: $name}}}}

  ingress:
    apiVersion: networking.k8s.io/v1
    kind: Ingress
    spec: {ingressClassName: edge, rules: [{host: shop.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}
  ingressclass: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/edge}}
  netpol: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}
  ipaddress: {apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.77}, spec: {parentRef: {resource: services, namespace: $ns, name: web}}}
  servicecidr: {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, spec: {cidrs: [198.51.100.0/24]}}
  slice: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.10]}], ports: [{port: 80}]}

  role: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: &rules [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  clusterrole: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: *rules}
  rolebinding: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: Role, name: $name}, subjects: [{kind: User, name: $name}]}
  clusterrolebinding: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: $name}, subjects: [{kind: User, name: $name}]}
  review: {apiVersion: authorization.k8s.io/v1, kind: SubjectAccessReview, metadata: {name: ""}, spec: {user: $name, resourceAttributes: {namespace: $ns, verb: get, resource: pods}}}
  whoami: {apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview, metadata: {name: ""}}
  csr:
    apiVersion: certificates.k8s.io/v1
    kind: CertificateSigningRequest
    spec: {signerName: example.com/signer, usages: [client auth], request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHUE1FTUNBUUF3RURFT01Bd0dBMVVFQXd3RllXeHBZMlV3S2pBRkJnTXJaWEFESVFES2hRVjNtMlNMSFU4TQpWWmdYRllDdEZXcXhjZnlXNmd5Sko1Qko0Ujd1cmFBQU1BVUdBeXRsY0FOQkFDV1ljVE5qOUU2MVhRZGIrUVcvClg4bnZtY0VrTVNKeGhDMVhHUk4vSHp2Mlk4aWdaK243MEt4KzN3L1JZVzUvRGdsRHFBbTF4aHRCd2JLNjJPVXkKOVEwPQotLS0tLUVORCBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0K}

  sc: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disk}
  csidriver: {apiVersion: storage.k8s.io/v1, kind: CSIDriver, spec: {}}
  csinode: {apiVersion: storage.k8s.io/v1, kind: CSINode, spec: {drivers: [{name: disk.example.com, nodeID: n1}]}}
  capacity: {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, storageClassName: fast, capacity: 10Gi}
  attachment: {apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, spec: {attacher: disk.example.com, nodeName: n1, source: {persistentVolumeName: disk}}}
  vac: {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, driverName: disk.example.com, parameters: {iops: "500"}}

  lease: {apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: a}}
  priority: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1000}
  runtime: {apiVersion: node.k8s.io/v1, kind: RuntimeClass, handler: runsc}
  event1:
    apiVersion: events.k8s.io/v1
    kind: Event
    eventTime: "2024-05-01T10:00:00.000000Z"
    regarding: {kind: Pod, name: web, namespace: $ns}
    reportingController: example.com/operator
    reportingInstance: operator-1
    action: Sync
    reason: Synced
    type: Normal
  flowschema:
    apiVersion: flowcontrol.apiserver.k8s.io/v1
    kind: FlowSchema
    spec: {priorityLevelConfiguration: {name: workload-low}}
  prioritylevel: {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: PriorityLevelConfiguration, spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}}
  apiservice: {apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$name.apidiff.test}, spec: {group: $name.apidiff.test, version: v1, groupPriorityMinimum: 100, versionPriority: 10}}
  deviceclass: {apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {}}
  claim: {apiVersion: resource.k8s.io/v1, kind: ResourceClaim, spec: &claim {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
  claimtemplate: {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, spec: {spec: *claim}}
  resourceslice: {apiVersion: resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: gpu.example.com, allNodes: true, pool: {name: shared, resourceSliceCount: 1}}}
  taintrule: {apiVersion: resource.k8s.io/v1, kind: DeviceTaintRule, spec: {taint: {key: example.com/broken, effect: NoSchedule}}}
  migration: {apiVersion: storagemigration.k8s.io/v1, kind: StorageVersionMigration, spec: {resource: {group: apps, resource: deployments}}}
  bundle: {apiVersion: certificates.k8s.io/v1, kind: ClusterTrustBundle, spec: {trustBundle: "-----BEGIN CERTIFICATE-----\nMIIBMDCB46ADAgECAhRNnOLD/zGvlMl+wqcEAeYPX5BwKzAFBgMrZXAwDTELMAkG\nA1UEAwwCY2EwIBcNMjYxMjMxMDkzNjE2WhgPMjEyNjEyMDcwOTM2MTZaMA0xCzAJ\nBgNVBAMMAmNhMCowBQYDK2VwAyEAVk/2SFirUtaG1lEMUWqbmpXQMEpn1QYaqTeP\nOJAnQ4CjUzBRMB0GA1UdDgQWBBRsIHeOo0XrNnzon9tOeOjpLbXNfDAfBgNVHSME\nGDAWgBRsIHeOo0XrNnzon9tOeOjpLbXNfDAPBgNVHRMBAf8EBTADAQH/MAUGAytl\ncANBAAVdY9o37KchWOjWQ0BKQkA2Uk/vKYzqlzkn2ho1EERVt8GYeEbj3+yMVqDx\nIZKBbns9eMfOOku3V9QQdtvIUw8=\n-----END CERTIFICATE-----\n"}}
  podcert:
    apiVersion: certificates.k8s.io/v1
    kind: PodCertificateRequest
    spec: {signerName: example.com/signer, podName: p, podUID: p, serviceAccountName: s, serviceAccountUID: s, nodeName: n1, nodeUID: n1, stubPKCS10Request: MH8wMwIBADAAMCowBQYDK2VwAyEAVk/2SFirUtaG1lEMUWqbmpXQMEpn1QYaqTePOJAnQ4CgADAFBgMrZXADQQC7Hl0xrH4MrCF6kT0EgMYx+HsI9elSXFDZLA1HVxqnE4zG9rM7fnvfU/aoY1crOdcj/bgaANG124R6dmnQamkH}

  # These webhooks have no rules, so no server ever calls them.
  mutating: {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, webhooks: &hooks [{name: hook.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: $ns, name: hook}}}]}
  validating: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: *hooks}
  policy:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    spec:
      matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
      validations: [{expression: "object.data.colour != 'red'"}]
  policybinding:
    apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicyBinding
    spec: {policyName: $name, validationActions: [Deny], matchResources: {objectSelector: {matchLabels: {checked: $name}}}}
  mutatingpolicy:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingAdmissionPolicy
    spec:
      matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}
      reinvocationPolicy: Never
      mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'size': 'large'}}"}}]
  mutatingbinding:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingAdmissionPolicyBinding
    spec: {policyName: $name, matchResources: {objectSelector: {matchLabels: {checked: $name}}}}

  crd:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    racy: [status]
    metadata: {name: widgets.$name.apidiff.test}
    spec:
      group: $name.apidiff.test
      scope: Namespaced
      names: {plural: widgets, kind: Widget}
      versions:
        - name: v1
          served: true
          storage: true
          schema:
            openAPIV3Schema:
              type: object
              properties:
                spec: {type: object, properties: {size: {type: integer}}}
                status: {type: object, properties: {size: {type: integer}}}
  widget: {apiVersion: $name.apidiff.test/v1, kind: Widget, spec: {size: 1}}
