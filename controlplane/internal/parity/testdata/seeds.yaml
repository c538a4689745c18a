# The valid objects that TestMutations changes one field at a time.
#   base     one of cases/bases.yaml
#   set      paths to set on it, as in a case
#   under    change only the fields whose path starts so
#   update   create the object and send the changes as updates: to a subresource, or "." for the resource
#   skip     leave alone the fields whose path starts so
#   post     create the object and post the changes of "body" to this subresource
#   body     with update, further paths to set in the request
# A seed with none of under, update and post is also run as NAME-update, but for pods and Services.
pod:
  base: pod
  set:
    spec.hostAliases: [{ip: 192.0.2.1, hostnames: [db]}]
    spec.dnsConfig: {nameservers: [192.0.2.53], searches: [example.com], options: [{name: ndots}]}
    spec.tolerations: [{key: a, value: b, effect: NoExecute, tolerationSeconds: 5}]
    spec.resourceClaims: [{name: gpu, resourceClaimName: gpu}]
    spec.schedulingGates: [{name: wait}]
    spec.readinessGates: [{conditionType: example.com/up}]
    spec.resources: {limits: {cpu: "2"}, requests: {cpu: "1"}}
    spec.os: {name: linux}
    spec.securityContext: {sysctls: [{name: net.core.somaxconn, value: "1"}], seccompProfile: {type: Localhost, localhostProfile: p}, appArmorProfile: {type: RuntimeDefault}}
    C.ports: [{name: web, containerPort: 80, hostPort: 8080}]
    C.resources: {limits: {cpu: "1", hugepages-2Mi: 4Mi}, requests: {cpu: 500m}, claims: [{name: gpu}]}
    C.resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]
    C.securityContext: {allowPrivilegeEscalation: false}
pod-env:
  base: pod
  under: spec.containers.0.env
  set:
    spec.volumes: [{name: v}]
    C.env:
      - {name: A, valueFrom: {fieldRef: {fieldPath: "metadata.labels['a']"}}}
      - {name: B, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
      - {name: C, valueFrom: {secretKeyRef: {name: s, key: k}}}
      - {name: D, valueFrom: {fileKeyRef: {volumeName: v, path: p, key: k}}}
    C.envFrom: [{configMapRef: {name: c}}]
pod-sidecar:
  base: pod
  under: spec.initContainers
  set:
    spec.volumes: [{name: v}, {name: d, persistentVolumeClaim: {claimName: d}}]
    spec.initContainers:
      - name: side
        image: side
        restartPolicy: Always
        volumeMounts: [{name: v, mountPath: /v, readOnly: true, recursiveReadOnly: Enabled}]
        volumeDevices: [{name: d, devicePath: /d}]
        livenessProbe: {httpGet: {port: 80, httpHeaders: [{name: a, value: b}]}}
        readinessProbe: {grpc: {port: 80}}
        lifecycle: {preStop: {sleep: {seconds: 1}}}
      - {name: init, image: init, restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [1]}}]}
pod-windows: {base: pod, set: {spec.os: {name: windows}, spec.securityContext.windowsOptions: {runAsUserName: a}, C.securityContext: {}}}
pod-affinity:
  base: pod
  under: spec.affinity
  set:
    metadata.labels: {a: b}
    spec.affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [&in {key: k, operator: In, values: [v]}], matchFields: [{key: metadata.name, operator: In, values: [v]}]}]}
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [*in]}}]
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: z, matchLabelKeys: [a], labelSelector: {matchExpressions: [*in]}}}]
pod-spread: {base: pod, under: spec.topology, set: {metadata.labels: {a: b}, spec.topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [a], labelSelector: {matchLabels: {c: d}}}]}}
pod-projected:
  base: pod
  under: spec.volumes.0
  set:
    spec.volumes:
      - name: v
        projected:
          sources:
            - configMap: {name: c, items: [{key: k, path: a}]}
            - downwardAPI: {items: [{path: b, resourceFieldRef: {containerName: app, resource: limits.cpu}}]}
            - serviceAccountToken: {path: t}
            - clusterTrustBundle: {signerName: example.com/s, path: c}
pod-ephemeral: {base: pod, under: spec.volumes.0.ephemeral, set: {spec.volumes: [{name: v, ephemeral: {volumeClaimTemplate: {metadata: {}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}
pod-iscsi: {base: pod, under: spec.volumes.0.iscsi, set: {spec.volumes: [{name: v, iscsi: &iscsi {targetPortal: p, iqn: "iqn.2001-04.com.example:a", lun: 1}}]}}
pod-csi: {base: pod, under: spec.volumes.0.csi, set: {spec.volumes: [{name: v, csi: {driver: d, nodePublishSecretRef: {name: s}}}]}}
pod-update: {base: idle, update: ., set: {spec.automountServiceAccountToken: false, spec.activeDeadlineSeconds: 9, spec.schedulingGates: [{name: wait}], spec.nodeSelector: {a: b}}}
pod-resize: {base: idle, update: resize, under: spec.containers.0.res, set: {C.resources: {requests: {cpu: "1", ephemeral-storage: 1Gi}, limits: {cpu: "2"}}}}
pod-debug: {base: idle, update: ephemeralcontainers, under: spec.ephemeral}
pod-status:
  base: idle
  update: status
  under: status
  set:
    spec.restartPolicy: Never
    spec.initContainers: [{name: init, image: init}]
    status:
      phase: Running
      podIP: 192.0.2.1
      conditions: [{type: Ready, status: "True"}]
      initContainerStatuses: [{name: init, state: {terminated: {exitCode: 0}}}]
      containerStatuses: [{name: app, ready: true, state: {running: {}}}]
deployment: {base: deploy, set: {spec.strategy.rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}
deployment-status: {base: deploy, update: status, under: status, set: {status: {replicas: 1, collisionCount: 1}}}
replicaset: {base: rs, skip: spec.template.spec}
replicaset-status: {base: rs, update: status, under: status, set: {status: {replicas: 1}}}
controller: {base: rc, skip: spec.template.spec}
daemonset: {base: ds, set: {spec.updateStrategy.rollingUpdate: {}}}
daemonset-status: {base: ds, update: status, under: status}
statefulset: {base: sts, set: &claims {spec.updateStrategy.rollingUpdate: {}, spec.ordinals: {}, spec.persistentVolumeClaimRetentionPolicy: {}, spec.volumeClaimTemplates: [{metadata: {name: d}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
statefulset-update: {base: sts, update: ., set: *claims}
statefulset-status: {base: sts, update: status, under: status, set: {status: {replicas: 1}}}
job:
  base: job
  set: &indexed
    spec.completionMode: Indexed
    spec.completions: 3
    spec.backoffLimitPerIndex: 1
    spec.successPolicy.rules: [{succeededIndexes: 0-1, succeededCount: 1}]
    spec.podFailurePolicy.rules: [{action: FailIndex, onExitCodes: {operator: In, values: [1, 3]}}, {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
job-update: {base: job, update: ., set: {spec.suspend: true}}
job-running-update: {base: job, update: ., under: spec.template, skip: spec.template.spec.containers.0.}
job-status: {base: job, update: status, under: status, set: {status: {startTime: "2021-01-01T00:00:00Z", succeeded: 1, conditions: [{type: FailureTarget, status: "True"}]}}}
cronjob: {base: cronjob}
cronjob-update: {base: cronjob, update: ., skip: spec.jobTemplate.spec.template.spec}
service: {base: svc, set: {spec.sessionAffinity: ClientIP, spec.ipFamilies: [IPv4], spec.externalIPs: [192.0.2.1]}}
service-balancer: {base: svc, set: &balancer {spec.type: LoadBalancer, spec.externalTrafficPolicy: Local, spec.loadBalancerSourceRanges: [192.0.2.0/24]}}
service-headless: {base: svc, set: {spec: {clusterIP: None}}}
service-external: {base: svc, set: {spec: {type: ExternalName, externalName: example.com}}}
service-update: {base: svc, update: ., set: {<<: *balancer, P.nodePort: 30001}}
service-status: {base: svc, update: status, under: status, set: {spec.type: LoadBalancer, status.loadBalancer.ingress: [{ip: 192.0.2.1}]}}
claim: {base: pvc, set: {spec.dataSourceRef: {kind: PersistentVolumeClaim, name: a}}}
claim-update: {base: pvc, update: .}
claim-status: {base: pvc, update: status, under: status, set: {status: {phase: Bound, capacity: {storage: 1Gi}}}}
volume: {base: pv}
volume-csi: {base: pv, under: spec.csi, set: &csi {spec.hostPath: null, spec.csi: {driver: d, volumeHandle: h, nodePublishSecretRef: {name: a, namespace: b}}}}
volume-iscsi: {base: pv, under: spec.iscsi, set: {spec.hostPath: null, spec.iscsi: *iscsi}}
volume-update: {base: pv, update: ., set: *csi}
endpoints: {base: endpoints}
slice: {base: slice}
ingress: {base: ingress, set: {spec.tls: [{hosts: [example.com]}]}}
ingressclass: {base: ingressclass, set: {spec.parameters: {kind: K, name: a}}}
netpol: {base: netpol, set: {spec.ingress: [{ports: [{port: 80}], from: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.0/25]}}]}]}}
configmap: {base: cm}
configmap-immutable: {base: cm, update: ., set: {immutable: true}}
secret-immutable: {base: secret, update: ., set: {immutable: true}}
secret: {base: secret}
account: {base: sa}
namespace: {base: ns, set: {spec: {}}}
node: {base: node, set: {spec.taints: [{key: a, effect: NoSchedule}]}}
limits: {base: limits}
quota: {base: quota, set: {spec.scopeSelector.matchExpressions: [{scopeName: PriorityClass, operator: In, values: [a]}]}}
event: {base: event}
event-v1: {base: event1}
hpa: {base: hpa, set: {spec.behavior.scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 1}]}, spec.metrics: [{type: External, external: {metric: {name: m}, target: {type: Value, value: 1}}}]}}
hpa-v1: {base: hpa1}
budget: {base: pdb}
role: {base: role}
binding: {base: rolebinding}
csr: {base: csr}
csr-update: {base: csr, update: ., skip: spec.extra}
class: {base: sc}
csidriver: {base: csidriver}
csinode: {base: csinode}
attachment: {base: attachment}
capacity: {base: capacity}
lease: {base: lease}
priority: {base: priority}
runtime: {base: runtime}
webhook: {base: mutating, set: {webhooks.0.rules: [{operations: [CREATE], apiGroups: [a], apiVersions: [v1], resources: [b]}], webhooks.0.matchConditions: [{name: a, expression: "true"}]}}
policy: {base: policy, set: {spec.paramKind: {apiVersion: v1, kind: ConfigMap}, spec.variables: [{name: a, expression: "1"}], spec.auditAnnotations: [{key: a, valueExpression: "'b'"}]}}
policybinding: {base: policybinding, set: &param {spec.policyName: absent, spec.paramRef: {name: a, parameterNotFoundAction: Deny}}}
prioritylevel: {base: prioritylevel}
validating: {base: validating}
mutatingpolicy: {base: mutatingpolicy}
mutatingbinding: {base: mutatingbinding, set: *param}
flowschema:
  base: flowschema
  set:
    spec.distinguisherMethod: {type: ByUser}
    spec.rules:
      - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: a, name: b}}]
        resourceRules: [{verbs: [get], apiGroups: [""], resources: [pods], namespaces: [a]}]
        nonResourceRules: [{verbs: [get], nonResourceURLs: [/healthz]}]
podtemplate: {base: podtemplate, skip: template.spec.}
revision: {base: revision}
clusterrole: {base: clusterrole, set: {aggregationRule.clusterRoleSelectors: [{matchLabels: {a: b}}]}}
clusterbinding: {base: clusterrolebinding}
attributes: {base: vac}
address: {base: ipaddress}
address-update: {base: ipaddress, update: ., set: {metadata.name: 192.0.2.78}}
cidr: {base: servicecidr}
migration: {base: migration}
bundle: {base: bundle}
podcert: {base: podcert}
taintrule: {base: taintrule, skip: spec.taint.timeAdded, set: {spec.deviceSelector: {driver: gpu.example.com, pool: a, device: b}}}
deviceclass: {base: deviceclass, set: {spec.selectors: &selectors [{cel: {expression: "device.driver == 'a'"}}], spec.config: [{opaque: &opaque {driver: gpu.example.com, parameters: {a: b}}}]}}
deviceclaim:
  base: claim
  set:
    spec.devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu, selectors: *selectors, tolerations: [{key: a, value: b, effect: NoSchedule}], capacity: {requests: {memory: 1Gi}}}}
        - {name: nic, firstAvailable: [{name: fast, deviceClassName: nic}]}
      constraints: [{requests: [gpu, nic/fast], matchAttribute: example.com/numa}]
      config: [{requests: [gpu], opaque: *opaque}]
deviceclaim-update: {base: claim, update: .}
devicetemplate: {base: claimtemplate}
deviceslice:
  base: resourceslice
  set:
    spec.devices:
      - name: gpu
        attributes: {model: {string: a}, example.com/driver: {version: 1.2.3}}
        capacity: {memory: {value: 8Gi}}
        taints: [{key: a, effect: NoSchedule}]
        consumesCounters: [{counterSet: memory, counters: {a: {value: 1Gi}}}]
        bindingConditions: [Attached]
        bindingFailureConditions: [Failed]
deviceslice-update: {base: resourceslice, update: .}
deviceslice-counters: {base: resourceslice, under: spec.sharedCounters, set: {spec.sharedCounters: [{name: memory, counters: {a: {value: 1Gi}}}]}}
deviceslice-nodes: {base: resourceslice, under: spec.devices.0.node, set: {spec.allNodes: null, spec.perDeviceNodeSelection: true, spec.devices: [{name: gpu, nodeName: n1}]}}
deviceslice-shared:
  base: resourceslice
  under: spec.devices.0.capacity
  set:
    spec.devices:
      - name: gpu
        allowMultipleAllocations: true
        capacity:
          memory: {value: 8Gi, requestPolicy: {default: 2Gi, validRange: {min: 1Gi, max: 4Gi, step: 1Gi}}}
          cores: {value: "8", requestPolicy: {default: "2", validValues: ["2", "4"]}}

# Fields that are off by default in every version
alpha-mounts: {base: pod, under: spec.containers.0.volumeMounts.0.bind, set: {spec.volumes: [{name: v}], C.volumeMounts: [{name: v, mountPath: /v, bindMountOptions: [noexec]}]}}
alpha-volumes:
  base: pod
  under: spec.volumes.0.emptyDir
  set: {spec.volumes: [{name: v, emptyDir: {mode: 493}}]}
alpha-owners: {base: pod, under: spec.volumes.0.secret, set: {spec.volumes: [{name: v, secret: {secretName: s, defaultUser: 1, items: [{key: k, path: p, user: 1}]}}]}}
alpha-probes: {base: pod, under: spec.containers.0.livenessProbe.httpGet, set: {C.livenessProbe.httpGet: {port: 80, protocol: HTTP2}}}
alpha-responders: {base: pod, under: spec.evictionResponders, set: {spec.evictionResponders: [{name: example.com/a, priority: 10000}]}}
alpha-group: {base: pod, under: spec.schedulingGroup, set: {spec.schedulingGroup.podGroupName: a}}
alpha-pod-health:
  base: idle
  update: status
  under: status.volumeHealth
  set: {spec.volumes: [{name: v}], status.volumeHealth: [{name: v, healthConditions: &unhealthy [{status: Degraded, reason: Slow}]}]}
alpha-claim-health: {base: pvc, update: status, under: status.healthStatus, set: {status.healthStatus.healthConditions: *unhealthy}}
alpha-storage-health: {base: csinode, update: status, under: status, body: {status.storageHealth: [{name: disk.example.com, healthConditions: [{status: StorageDegraded, reason: Slow}]}]}}
alpha-preemption: {base: node, under: spec.podPreemptionPolicy, set: {spec.podPreemptionPolicy.disableResizePreemption: [example.com/a]}}

# Subresources
deployment-scale: {base: deploy, update: scale}
replicaset-scale: {base: rs, update: scale}
statefulset-scale: {base: sts, update: scale}
controller-scale: {base: rc, update: scale}
pod-eviction: {base: idle, post: eviction, body: {apiVersion: policy/v1, kind: Eviction, metadata: {name: $name}, deleteOptions: {preconditions: {}}}}
pod-binding: {base: idle, post: binding, body: {apiVersion: v1, kind: Binding, metadata: {name: $name}, target: {name: n1}}}
account-token: {base: sa, post: token, body: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {audiences: [b]}}}
namespace-finalize: {base: ns, update: finalize}
namespace-status: {base: ns, update: status, under: status, set: {status.conditions: &conditions [{type: Ready, status: "True", reason: Done, message: done, lastTransitionTime: "2021-01-01T00:00:00Z"}]}}
csr-approval: {base: csr, update: approval, under: status, body: {status.conditions: [{type: Approved, status: "True"}]}}
csr-status: {base: csr, update: status, under: status, set: {status.conditions: *conditions}}
controller-status: {base: rc, update: status, under: status, set: {status: {replicas: 1}}}
cronjob-status: {base: cronjob, update: status, under: status, set: {status.active: [{name: a}]}}
node-status: {base: node, update: status, under: status, set: {status: {capacity: {cpu: "1"}, conditions: *conditions, addresses: [{type: InternalIP, address: 192.0.2.1}], declaredFeatures: [Feature]}}}
quota-status: {base: quota, update: status, under: status, set: {status: {hard: {pods: "2"}, used: {pods: "1"}}}}
volume-status: {base: pv, update: status, under: status}
hpa-status: {base: hpa, update: status, under: status, set: {status: {desiredReplicas: 1, conditions: *conditions, currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 5, averageValue: 1m}}}]}}}
hpa-v1-status: {base: hpa1, update: status, under: status}
budget-status: {base: pdb, update: status, under: status, set: {status.conditions: *conditions}}
ingress-status: {base: ingress, update: status, under: status, set: {status.loadBalancer.ingress: [{ip: 192.0.2.1, ports: [{port: 80, protocol: TCP}]}]}}
cidr-status: {base: servicecidr, update: status, under: status, set: {status.conditions: *conditions}}
attachment-status: {base: attachment, update: status, under: status, set: {status: {attached: true, attachError: {message: a}}}}
policy-status: {base: policy, update: status, under: status, set: {status: {conditions: *conditions, typeChecking: {expressionWarnings: [{fieldRef: spec.a, warning: b}]}}}}
flowschema-status: {base: flowschema, update: status, under: status, set: {status.conditions: *conditions}}
prioritylevel-status: {base: prioritylevel, update: status, under: status, set: {status.conditions: *conditions}}
migration-status: {base: migration, update: status, under: status, set: {status.conditions: *conditions}}
podcert-status: {base: podcert, update: status, under: status, body: {status.conditions: [{type: Denied, status: "True", reason: Never, message: never, lastTransitionTime: "2021-01-01T00:00:00Z"}]}}
taintrule-status: {base: taintrule, update: status, under: status, set: {status.conditions: *conditions}}
deviceclaim-status:
  base: claim
  update: status
  under: status
  body:
    status:
      allocation: {devices: {results: [{request: gpu, driver: gpu.example.com, pool: a, device: b}], config: [{source: FromClaim, requests: [gpu], opaque: *opaque}]}}
      reservedFor: [{resource: pods, name: a, uid: b}]
      devices: [{driver: gpu.example.com, pool: a, device: b, networkData: {interfaceName: eth0, ips: [192.0.2.1/24]}}]
csinode-status: {base: csinode, update: status, under: status}
