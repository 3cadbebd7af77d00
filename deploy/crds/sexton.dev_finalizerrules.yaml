---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: finalizerrules.sexton.dev
spec:
  group: sexton.dev
  names:
    categories:
    - sexton
    kind: FinalizerRule
    listKind: FinalizerRuleList
    plural: finalizerrules
    singular: finalizerrule
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .spec.owner.kind
      name: Owner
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
        description: FinalizerRule deletes what an owner lists as its inventory, before
          the owner goes.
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
            description: Spec says which owners to finalize, and where their inventory
              is.
            properties:
              addFinalizer:
                default: true
                description: Put the finalizer on each owner. Turn this off if something
                  else does.
                type: boolean
              finalizer:
                description: The finalizer that holds an owner until its inventory
                  is gone. By default sexton.dev/ and the rule's name.
                maxLength: 317
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: this finalizer belongs to Kubernetes
                  rule: '!self.matches(''(^|[.])(kubernetes|k8s)[.]io/'')'
              inventory:
                description: InventorySpec says where an owner lists its objects,
                  and which of them may be deleted.
                properties:
                  kinds:
                    description: If set, only objects of these kinds are deleted,
                      at any version.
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
                    maxItems: 256
                    type: array
                  ownerLabel:
                    description: A label whose value is the owner's UID. Only with
                      it is an object outside the owner's namespace deleted.
                    maxLength: 317
                    type: string
                  path:
                    description: Leads to objects with apiVersion, kind, name, and
                      optionally namespace and uid.
                    maxLength: 512
                    minLength: 1
                    type: string
                required:
                - path
                type: object
              mode:
                default: Enforce
                description: Enforce acts. DryRun only records what would be done.
                  With Approve, each action waits for `sexton approve`.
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
                default:
                - '*'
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
              owner:
                description: The kind of the owners.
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
              propagationPolicy:
                default: Foreground
                description: How each object of the inventory is deleted.
                enum:
                - Foreground
                - Background
                - Orphan
                type: string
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
            - inventory
            - owner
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
        x-kubernetes-validations:
        - message: a name of more than 63 characters is too long for the default finalizer;
            set spec.finalizer
          rule: has(self.spec.finalizer) || size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
