# What depends on the version or on a gate, and takes more than one changed field to show. Every profile has its own answers.
gates/leading-zeros-in-addresses:
  - create svc any dryRun=All: {spec.externalIPs: [192.0.2.010]}
  - create svc any dryRun=All: {spec.type: LoadBalancer, spec.loadBalancerSourceRanges: [192.0.2.1/24]}
  - create pod any dryRun=All: {spec.hostAliases: [{ip: 192.0.2.010, hostnames: [db]}], spec.dnsConfig.nameservers: ["::ffff:192.0.2.1"]}
  - create endpoints any dryRun=All: {subsets.0.addresses.0.ip: 192.0.2.010}
  - create slice any dryRun=All: {endpoints.0.addresses: [192.0.2.010]}
  - create netpol any dryRun=All: {spec.ingress: [{from: [{ipBlock: {cidr: 192.0.2.1/24, except: [192.0.2.3/25]}}]}]}
  - create node any dryRun=All: {spec.podCIDR: 192.0.2.1/24}
gates/service-name-with-a-leading-digit:
  - create svc any dryRun=All name=1-web
  - create ingress any dryRun=All: {spec: {defaultBackend: {service: {name: 1-web, port: {number: 80}}}}}
gates/traffic-distribution:
  - create svc any dryRun=All: {spec.trafficDistribution: PreferSameNode}
  - create slice any dryRun=All: {endpoints.0.hints: {forNodes: [{name: a}], forZones: [{name: a}]}}
gates/toleration-that-compares:
  - create pod any dryRun=All: {spec.tolerations: [{key: sla, operator: Gt, value: "900"}]}
  - create pod any dryRun=All: {spec.tolerations: [{key: sla, operator: Lt, value: high}]}
  - create pod any dryRun=All: {spec.tolerations: [{key: sla, operator: Lt, value: "007"}]}
gates/user-namespace:
  - create pod any dryRun=All: {spec.hostUsers: false, spec.hostNetwork: true}
  - create pod any dryRun=All: {spec.hostUsers: false, C.securityContext.procMount: Unmasked}
gates/selinux-policy:
  - create pod any dryRun=All: {spec.securityContext.seLinuxChangePolicy: MountOption}
  - create pod any dryRun=All: {spec.securityContext.seLinuxChangePolicy: Recursive}
gates/image-volume:
  - create pod any dryRun=All: {spec.volumes: [{name: v, image: {reference: data}}], C.volumeMounts: [{name: v, mountPath: /v}]}
  - create deploy any dryRun=All: {T.volumes: [{name: v, image: {reference: data}}]}
gates/restart-all-containers:
  - create pod any dryRun=All: {C.restartPolicy: Never, C.restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [1]}}]}
  - create pod any dryRun=All: {spec.initContainers: [{name: a, image: a, restartPolicy: Always, restartPolicyRules: [{action: RestartAllContainers, exitCodes: {operator: In, values: [1]}}]}]}
gates/deletion-cost: {create pod any dryRun=All: {metadata.annotations: {controller.kubernetes.io/pod-deletion-cost: high}}}
gates/spread-by-label-keys:
  - create pod any dryRun=All: {metadata.labels: {a: b}, spec.topologySpreadConstraints: [{maxSkew: 1, topologyKey: z, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [a], labelSelector: {matchLabels: {a: b}}}]}
gates/stop-signal:
  - create pod any dryRun=All: {C.lifecycle.stopSignal: SIGUSR1}
  - create pod any dryRun=All: {C.lifecycle.stopSignal: SIGUSR1, spec.os.name: windows}
  - create pod any dryRun=All: {C.lifecycle.stopSignal: SIGRTMIN+3, spec.os.name: linux}
gates/resize-of-an-init-container:
  - create idle 201: {spec.initContainers: [{name: init, image: init, resources: {requests: {cpu: "1"}}}]}
  - strategic idle/resize any: {spec.initContainers: [{name: init, resources: {requests: {cpu: "2"}}}]}
gates/resize-policy-of-an-init-container:
  - create pod any dryRun=All: {spec.initContainers: [{name: init, image: init, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}]}
gates/nominated-node:
  - create idle 201
  - merge idle/status 200: {status.nominatedNodeName: a}
  - create idle/binding 201 bare: {kind: Binding, target.name: a}
  - get idle 200
  - merge idle/status any: {status.nominatedNodeName: b}
gates/status-of-a-kubelet:
  - create idle 201: {C.resources.requests: {example.com/gpu: "1"}, C.resources.limits: {example.com/gpu: "1"}, spec.volumes: [{name: v}], C.volumeMounts: [{name: v, mountPath: /v}]}
  - merge idle/status any:
      status:
        observedGeneration: 1
        conditions: [{type: Ready, status: "True", observedGeneration: 1}]
        allocatedResources: {cpu: "1"}
        resources: {requests: {cpu: "1"}}
        containerStatuses:
          - name: app
            user: {linux: {uid: 1, gid: 1}}
            stopSignal: SIGTERM
            allocatedResources: {cpu: "1"}
            resources: {requests: {cpu: "1"}}
            allocatedResourcesStatus: [{name: example.com/gpu, resources: [{resourceID: a, health: Unhealthy, message: hot}]}]
            volumeMounts: [{name: v, mountPath: /v, volumeStatus: {image: {imageRef: a}}}]
gates/status-of-a-node:
  - create node 201: {status: {features: {supplementalGroupsPolicy: true}, runtimeHandlers: [{name: a, features: {userNamespaces: true}}]}}
gates/suspended-job:
  - create job 201: {spec.suspend: true}
  - merge job any: {T.nodeSelector: {a: b}, spec.template.metadata.annotations: {a: b}}
  - strategic job any: {T.containers: [{name: app, resources: {requests: {cpu: "1"}}}]}
  - merge job/status 200: {status: {startTime: "2021-01-01T00:00:00Z", conditions: [{type: Suspended, status: "True"}]}}
  - merge job any: {T.nodeSelector: {a: c}}
  - strategic job any: {T.containers: [{name: app, resources: {requests: {cpu: "2"}}}]}
gates/affinity-of-a-volume:
  - create pv 201: {spec.nodeAffinity.required.nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}
  - merge pv any: {spec.nodeAffinity.required.nodeSelectorTerms: [{matchExpressions: [{key: b, operator: Exists}]}]}
gates/source-in-another-namespace: {create pvc any dryRun=All: {spec.dataSourceRef: {kind: PersistentVolumeClaim, name: a, namespace: b}}}
gates/token-for-another-uid:
  - create sa 201
  - create sa/token any bare: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest, metadata.uid: other, spec.audiences: [a]}
gates/cel-libraries:
  - create policy any dryRun=All: {spec.validations: [{expression: "[2, 1].sort() == [1, 2]"}]}
  - create policy any dryRun=All: {spec.validations: [{expression: "[1].includes(1)"}]}
  - create crd any dryRun=All: {S.x-kubernetes-validations: [{rule: "[2, 1].sort() == [1, 2]"}]}
gates/pod-security:
  - namespace: {pod-security.kubernetes.io/enforce: baseline}
  - pause
  - create pod any dryRun=All message: {spec.hostUsers: false, C.securityContext.procMount: Unmasked}
  - create pod any dryRun=All message: {spec.securityContext.sysctls: [{name: net.ipv4.tcp_notsent_lowat, value: "1"}]}
gates/field-of-a-later-version:
  - create pod any dryRun=All message fieldValidation=Strict: {spec.schedulingGroup.podGroupName: a, spec.volumes: [{name: v, emptyDir: {mode: 0}}]}
  - create pod any dryRun=All fieldValidation=Ignore: {spec.schedulingGroup.podGroupName: a}
  - apply deploy any dryRun=All fieldManager=a: {T.schedulingGroup.podGroupName: a}
  - create deploy 201
  - strategic deploy any: {T.schedulingGroup.podGroupName: a}
  - strategic deploy any fieldValidation=Strict: {T.schedulingGroup.podGroupName: a}
  - merge deploy any fieldValidation=Strict: {T.schedulingGroup.podGroupName: a}
gates/token-for-a-webhook:
  - create sa 201
  - create validating 201:
      webhooks:
        - {name: a.apidiff.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: a, name: b}}, rules: [{operations: [CREATE], apiGroups: [a.apidiff.test], apiVersions: [v1], resources: [a]}]}
        - {name: b.apidiff.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://b.apidiff.test"}, rules: [{operations: [CREATE], apiGroups: [b.apidiff.test], apiVersions: [v1], resources: [a]}]}
  - pause
  - create sa/token any bare: &token
      apiVersion: authentication.k8s.io/v1
      kind: TokenRequest
      spec: {audiences: ["https://b.a.svc:443/"], boundObjectRef: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, name: $name}}
      spec.attestations.admissionReviewAPIGroups: [a.apidiff.test]
  - create clusterrolebinding 201: {roleRef.name: cluster-admin, subjects: [{kind: ServiceAccount, namespace: $ns, name: $name}]}
  - pause
  - create sa/token any bare ignore=status: *token
  - create sa/token any bare ignore=status: {<<: *token, spec.attestations.admissionReviewAPIGroups: ["*"]}
  - create sa/token any bare ignore=status: {<<: *token, spec.attestations.admissionReviewAPIGroups: [b.apidiff.test]}
  - create sa/token any bare ignore=status: {<<: *token, spec.attestations.admissionReviewAPIGroups: [b.apidiff.test], spec.audiences: ["https://b.apidiff.test"]}
  - create sa/token any bare ignore=status: {<<: *token, spec.audiences: ["https://b.a.svc:443"]}
  - create sa/token any bare: {<<: *token, spec.audiences: [a, b]}
  - create sa/token any bare: {<<: *token, spec.audiences: []}
  - create sa/token any bare: {<<: *token, spec.attestations.admissionReviewAPIGroups: [a, b]}
  - create sa/token any bare: {<<: *token, spec.attestations.admissionReviewAPIGroups: [""]}
  - create sa/token any bare: {<<: *token, spec.attestations.other: [a]}
  - create sa/token any bare: {<<: *token, spec.boundObjectRef.uid: other}
  - create sa/token any bare: {<<: *token, spec.boundObjectRef.name: other}
  - create sa/token any bare ignore=status: {<<: *token, spec.boundObjectRef: null}
gates/resize-of-a-volume:
  - create idle 201:
      spec.volumes:
        - {name: memory, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: disk, emptyDir: {sizeLimit: 1Mi}}
        - {name: unlimited, emptyDir: {medium: Memory}}
      spec.automountServiceAccountToken: false
  - strategic idle/resize any: {spec.volumes: [{name: memory, emptyDir: {sizeLimit: 2Mi}}]}
  - strategic idle/resize any: {spec.volumes: [{name: memory, emptyDir: {sizeLimit: 1Ki}}]}
  - json idle/resize any: [{op: replace, path: /spec/volumes/0/emptyDir/sizeLimit, value: "0"}]
  - json idle/resize any: [{op: replace, path: /spec/volumes/0/emptyDir/sizeLimit, value: "-1"}]
  - json idle/resize any: [{op: remove, path: /spec/volumes/0/emptyDir/sizeLimit}]
  - json idle/resize any: [{op: remove, path: /spec/volumes/0/emptyDir/medium}]
  - json idle/resize any: [{op: replace, path: /spec/volumes/1/emptyDir/sizeLimit, value: 2Mi}]
  - json idle/resize any: [{op: add, path: /spec/volumes/2/emptyDir/sizeLimit, value: 2Mi}]
  - json idle/resize any: [{op: replace, path: /spec/volumes/2/name, value: other}]
  - json idle/resize any: [{op: remove, path: /spec/volumes/2}]
  - json idle any: [{op: replace, path: /spec/volumes/0/emptyDir/sizeLimit, value: 3Mi}]
gates/job-with-a-workload:
  - create job any dryRun=All: {spec.scheduling.schedulingPolicy: {}}
  - create job any dryRun=All: {spec.scheduling.schedulingPolicy.gang.minCount: 0}
  - create job any dryRun=All: {spec.scheduling.schedulingPolicy.gang.minCount: 2}
  - create job 201: {spec.parallelism: 2, spec.scheduling.schedulingPolicy.gang.minCount: 1}
  - merge job any ignore=metadata.resourceVersion: {spec.scheduling.schedulingPolicy.gang.minCount: 2}
  - merge job any: {spec.scheduling: null}
gates/lifecycle-conditions-of-a-node:
  - create node 201: {status.conditions: [{type: DrainInProgress, status: "True"}, {type: MaintenancePlanned, status: Maybe}]}
