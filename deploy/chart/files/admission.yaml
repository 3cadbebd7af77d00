---
# Adds to the images of a new pod the digests that its annotation sexton.dev/digests has for them.
# It changes nothing else, and never keeps a pod from being created.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: sexton-pins
  labels: # Sexton finds the policy and its binding by these.
    app.kubernetes.io/name: sexton
    app.kubernetes.io/component: admission-pins
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded # A webhook may add a container that has the same image.
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: is-pinned
      expression: "has(object.metadata.annotations) && 'sexton.dev/digests' in object.metadata.annotations"
  variables:
    # Each item is IMAGE@DIGEST with one @, so none fits an image that has a digest already.
    - name: pins
      expression: >-
        object.metadata.annotations['sexton.dev/digests'].split(',').filter(pin,
        pin.matches('^[^@]+@(sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128})$'))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.containers.transformList(i, container,
          has(container.image) && variables.pins.exists(pin, pin.startsWith(container.image + '@')),
          JSONPatch{op: 'replace', path: '/spec/containers/' + string(i) + '/image',
          value: variables.pins.filter(pin, pin.startsWith(container.image + '@'))[0]})
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?initContainers.orValue([]).transformList(i, container,
          has(container.image) && variables.pins.exists(pin, pin.startsWith(container.image + '@')),
          JSONPatch{op: 'replace', path: '/spec/initContainers/' + string(i) + '/image',
          value: variables.pins.filter(pin, pin.startsWith(container.image + '@'))[0]})
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?volumes.orValue([]).transformList(i, volume,
          volume.?image.?reference.hasValue() && variables.pins.exists(pin, pin.startsWith(volume.image.reference + '@')),
          JSONPatch{op: 'replace', path: '/spec/volumes/' + string(i) + '/image/reference',
          value: variables.pins.filter(pin, pin.startsWith(volume.image.reference + '@'))[0]})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: sexton-pins
  labels:
    app.kubernetes.io/name: sexton
    app.kubernetes.io/component: admission-pins
spec:
  policyName: sexton-pins
