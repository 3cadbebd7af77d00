---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: reaprules.sexton.dev
spec:
  group: sexton.dev
  names:
    categories:
    - sexton
    kind: ReapRule
    listKind: ReapRuleList
    plural: reaprules
    singular: reaprule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.instance.key
      name: Key
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Held")].status
      name: Held
      type: string
    - jsonPath: .status.counts.matched
      name: Matched
      type: integer
    - jsonPath: .status.counts.done
      name: Done
      type: integer
    - jsonPath: .status.counts.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.counts.held
      name: On Hold
      type: integer
    - jsonPath: .status.counts.failed
      name: Failed
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ReapRule deletes what is stamped with another instance's id than
          the current one.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec says which objects carry a stamp, and which stamp is
              the current one.
            properties:
              brake:
                default: {}
                description: Holds the rule for approval if it would delete more than
                  this.
                properties:
                  by:
                    description: With Rule, which is the default, all targets share
                      one budget and one hold. With Namespace, each namespace has
                      its own.
                    enum:
                    - Rule
                    - Namespace
                    type: string
                  deletes:
                    default: 100
                    description: 0 is no brake. A Namespace counts as 20.
                    format: int32
                    minimum: 0
                    type: integer
                  per:
                    default: 10m
                    description: How long a delete counts.
                    maxLength: 32
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h|d|w))+)$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                type: object
              grace:
                default: 1m
                description: How long the cause must last before the delete.
                maxLength: 32
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h|d|w))+)$
                type: string
              instance:
                description: InstanceSpec says where the stamps and the current id
                  are.
                properties:
                  current:
                    description: CurrentID says where the id of the live instance
                      comes from.
                    properties:
                      configMapKeyRef:
                        description: A key of a ConfigMap.
                        properties:
                          key:
                            description: DataKey is a key in a ConfigMap's data.
                            pattern: ^[-._a-zA-Z0-9]{1,253}$
                            type: string
                          name:
                            pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                            type: string
                          namespace:
                            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                            type: string
                        required:
                        - key
                        - name
                        - namespace
                        type: object
                      leaseRef:
                        description: A Lease, whose holder is the id.
                        properties:
                          name:
                            pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                            type: string
                          namespace:
                            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                            type: string
                        required:
                        - name
                        - namespace
                        type: object
                      value:
                        description: The id itself.
                        maxLength: 256
                        type: string
                        x-kubernetes-validations:
                        - message: must not be empty
                          rule: self.trim() != ''
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of value, configMapKeyRef and leaseRef
                      rule: '[has(self.value), has(self.configMapKeyRef), has(self.leaseRef)].filter(given,
                        given).size() == 1'
                  key:
                    description: The annotation that holds an object's stamp, or the
                      label if there is no such annotation.
                    maxLength: 317
                    minLength: 1
                    type: string
                  spareNewer:
                    default: false
                    description: Keep ids that were first seen after the current one
                      was set, and hold those of unknown order for approval.
                    type: boolean
                required:
                - current
                - key
                type: object
              kinds:
                default:
                - apiVersion: autoscaling/v2
                  kind: HorizontalPodAutoscaler
                - apiVersion: apps/v1
                  kind: Deployment
                - apiVersion: v1
                  kind: Service
                - apiVersion: v1
                  kind: Pod
                description: The kinds to reap, in the order in which deletes are
                  issued.
                items:
                  description: KindRef names a kind of object.
                  properties:
                    apiVersion:
                      description: Such as v1 or example.com/v1.
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    kind:
                      description: Such as Pod.
                      maxLength: 63
                      pattern: ^[A-Za-z][-A-Za-z0-9]*$
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                maxItems: 32
                minItems: 1
                type: array
              mode:
                description: Enforce deletes. DryRun only records what would be deleted.
                  With Approve, each delete waits for `sexton approve`.
                enum:
                - Enforce
                - DryRun
                - Approve
                type: string
              namespaceSelector:
                description: Selects namespaces by their labels.
                properties:
                  matchExpressions:
                    items:
                      description: Requirement is one expression of a selector.
                      properties:
                        key:
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    maxProperties: 64
                    type: object
                type: object
              namespaces:
                description: Globs on the namespace's name. System namespaces must
                  be named literally.
                items:
                  description: Glob is a pattern in which * stands for any text, slashes
                    included.
                  maxLength: 512
                  minLength: 1
                  type: string
                maxItems: 256
                minItems: 1
                type: array
              selector:
                description: Selects objects by their labels.
                properties:
                  matchExpressions:
                    items:
                      description: Requirement is one expression of a selector.
                      properties:
                        key:
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist
                          take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values)
                          && size(self.values) > 0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    maxProperties: 64
                    type: object
                type: object
                x-kubernetes-validations:
                - message: must not be empty
                  rule: has(self.matchLabels) && size(self.matchLabels) > 0 || has(self.matchExpressions)
                    && size(self.matchExpressions) > 0
              suspend:
                default: false
                description: Holds every action of the rule.
                type: boolean
              window:
                description: If set, actions wait until it is open.
                properties:
                  cron:
                    description: When it opens, as five fields of cron such as "0
                      3 * * *", or as @daily and the like.
                    maxLength: 256
                    pattern: ^\s*(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[^\s=]+(\s+\S+){4})\s*$
                    type: string
                  duration:
                    description: How long it stays open.
                    maxLength: 32
                    pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h|d|w))+)$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                  timeZone:
                    default: UTC
                    description: The zone whose clocks it goes by, such as Europe/Berlin.
                    maxLength: 64
                    type: string
                required:
                - cron
                - duration
                type: object
            required:
            - instance
            - mode
            - namespaces
            - selector
            type: object
          status:
            description: Status is the status of every rule.
            properties:
              conditions:
                description: Ready and Held.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              counts:
                description: Counts says how many objects are in the rule's scope,
                  and where they stand with their latest cause.
                properties:
                  done:
                    format: int32
                    type: integer
                  dryRun:
                    format: int32
                    type: integer
                  failed:
                    format: int32
                    type: integer
                  held:
                    format: int32
                    type: integer
                  matched:
                    format: int32
                    type: integer
                  skipped:
                    format: int32
                    type: integer
                  waiting:
                    format: int32
                    type: integer
                required:
                - done
                - dryRun
                - failed
                - held
                - matched
                - skipped
                - waiting
                type: object
              heldNamespaces:
                description: The first 50 of the namespaces in which a brake by namespace
                  holds something.
                items:
                  type: string
                type: array
              namespacePauses:
                description: The same for the pauses that cover it only in some namespaces.
                items:
                  description: |-
                    NamespacePause is the scope of one `sexton pause -n`. A release or a CRD that does not know it drops it whole, and so cannot
                    take it for a pause of all namespaces.
                  properties:
                    cluster:
                      type: string
                    namespaces:
                      description: Names and globs.
                      items:
                        type: string
                      type: array
                    rule:
                      type: string
                  required:
                  - namespaces
                  type: object
                type: array
              observedGeneration:
                format: int64
                type: integer
              pauses:
                description: The pauses that cover this rule. Sexton restores them
                  from here if its bus loses its data.
                items:
                  description: Pause is the scope of one `sexton pause`. An empty
                    field means all.
                  properties:
                    cluster:
                      type: string
                    rule:
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
