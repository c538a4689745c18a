warnings/ports:
  - create pod any dryRun=All: {C.ports: [{containerPort: 80}, {containerPort: 80, hostPort: 8080}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80, hostPort: 8080}, {containerPort: 80}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80, hostPort: 8080}, {containerPort: 80, hostPort: 8081}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80, hostPort: 8080}, {containerPort: 80, hostPort: 8080, hostIP: 192.0.2.1}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80, hostPort: 8080, hostIP: 192.0.2.1}, {containerPort: 80, hostPort: 8080}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80, hostPort: 8080, hostIP: 192.0.2.1}, {containerPort: 80, hostPort: 8080, hostIP: 192.0.2.2}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80, hostPort: 8080, hostIP: 192.0.2.1}, {containerPort: 80, hostPort: 8081}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80, hostPort: 8080}, {containerPort: 81, hostPort: 8080, hostIP: 192.0.2.2}]}
  - create pod any dryRun=All: {C.ports: [{containerPort: 80}, {containerPort: 80, protocol: UDP}]}
  - create pod any dryRun=All: {C.ports: [{name: a, containerPort: 80}], spec.initContainers: [{name: init, image: a, ports: [{name: a, containerPort: 80}]}]}
  - create pod any dryRun=All: {C.ports: [{name: a, containerPort: 80}], spec.initContainers: [{name: init, image: a, restartPolicy: Always, ports: [{name: a, containerPort: 80}]}]}
  - create deploy any dryRun=All: {TC.ports: [{containerPort: 80}, {containerPort: 80, hostPort: 8080}]}
warnings/paths:
  - create pod any dryRun=All: {spec.volumes: [{name: v, configMap: {name: c, items: [{key: k, path: a}, {key: l, path: a}, {key: m, path: a/b}, {key: o, path: ab}]}}]}
  - create pod any dryRun=All: {spec.volumes: [{name: v, secret: {secretName: s, items: [{key: k, path: a/b}, {key: l, path: a/}]}}]}
  - create pod any dryRun=All: {spec.volumes: [{name: v, downwardAPI: {items: [{path: a, fieldRef: &name {fieldPath: metadata.name}}, {path: a/b, fieldRef: *name}]}}]}
  - create deploy any dryRun=All:
      T.volumes:
        - name: v
          projected:
            sources:
              - configMap: {name: c, items: [{key: k, path: a}, {key: l, path: a/z}]}
              - secret: {name: s, items: [{key: k, path: a/b}]}
              - downwardAPI: {items: [{path: a/c, fieldRef: *name}]}
              - serviceAccountToken: {path: a/d}
              - clusterTrustBundle: {name: t, path: a/e}
              - clusterTrustBundle: {signerName: example.com/s, path: a/f}
              - podCertificate: {signerName: example.com/s, keyType: ED25519, credentialBundlePath: a/g}
              - podCertificate: {signerName: example.com/s, keyType: ED25519, keyPath: a/h, certificateChainPath: a/i}
warnings/services:
  - create svc 201 dryRun=All: {spec.trafficDistribution: PreferClose}
  - create svc 201 dryRun=All: {spec.externalIPs: [192.0.2.1]}
  - create slice 201 dryRun=All: {addressType: FQDN, endpoints.0.addresses: [a.example.com]}
  - create slice 422 dryRun=All: {addressType: IPv6, endpoints.0.addresses: ["2001:DB8::1"]}
  - create svc 201 dryRun=All: {spec.clusterIP: None, spec.externalIPs: [192.0.2.1]}
  - create svc 201 dryRun=All: {spec: {type: ExternalName, externalName: example.com, externalIPs: [192.0.2.1]}}
