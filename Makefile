# Programs that the project needs are installed here, once, outside the checkout.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sexton
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)

KUBERNETES := 1.34.3
GOLANGCI_LINT := 2.12.2
BUF := 1.66.0
CONTROLLER_GEN := v0.23.0
HELM := 4.2.0
GITEA := 1.25.5
MAILPIT := 1.30.1

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
IMAGE ?= sexton:$(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
ARCH ?= $(shell go env GOARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DOCKER ?= docker
DIST ?= dist
# End-to-end tests mostly wait, so more run at once than there are cores. Each may have a control plane of its own.
PARALLEL ?= 4

KUBE_TOOLS := $(CACHE)/kubernetes-$(KUBERNETES)
LINT_TOOLS := $(CACHE)/lint-$(GOLANGCI_LINT)
DEPLOY_TOOLS := $(CACHE)/deploy-$(HELM)
GITEA_TOOLS := $(CACHE)/gitea-$(GITEA)
MAIL_TOOLS := $(CACHE)/mailpit-$(MAILPIT)
OLD_NATS := $(CACHE)/debian-nats
GENERATORS := $(CACHE)/generators

export CGO_ENABLED := 0
# Releases need this, and with it everywhere all builds share one cache.
export GOFLAGS += -trimpath
# Property tests are seeded, so that a run can be repeated. Another seed tries other cases.
export RAPID_SEED ?= 1
export RAPID_NOFAILFILE := true
# One per checkout: a shared cache reports the files of whichever checkout filled it.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/.lint-cache
export SEXTON_KUBE_TOOLS := $(KUBE_TOOLS)/bin
export SEXTON_DEPLOY_TOOLS := $(DEPLOY_TOOLS)/bin
export SEXTON_GITEA_TOOLS := $(GITEA_TOOLS)/bin
export SEXTON_MAIL_TOOLS := $(MAIL_TOOLS)/bin

STAMP = -X github.com/sexton-dev/sexton/internal/version.release=$(VERSION)
RELEASE = GOWORK=off go build -ldflags '-s -w $(STAMP)'

# $(call conda,FOLDER,PACKAGES)
define conda
	@test -n "$(CONDA)" || { echo "This needs a conda client on PATH to install $(2). Install micromamba, mamba or conda." >&2; exit 1; }
	"$(CONDA)" create --yes --quiet --prefix "$(1)" --override-channels --channel conda-forge $(2)
endef

.PHONY: help build image image-binary dist demo sandbox test test-unit test-recovery test-race test-console test-old-nats test-node
.PHONY: chaos bench lint generate check-generated tools lint-tools deploy-tools gitea-tools mail-tools

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-16s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/sexton, a static binary
	GOWORK=off go build -ldflags '$(STAMP)' -o bin/sexton ./services/sexton

image: image-binary ## Build the image with Docker, pulling nothing; IMAGE= names it
	$(DOCKER) build --file deploy/Dockerfile --target prebuilt --platform linux/$(ARCH) --tag $(IMAGE) .

image-binary:
	GOOS=linux GOARCH=$(ARCH) $(RELEASE) -o bin/image/sexton ./services/sexton

dist: ## Build archives for Linux and macOS in dist/, with their checksums
	mkdir -p "$(DIST)" bin/dist && rm -f "$(DIST)"/sexton_*.tar.gz && cp LICENSE README.md bin/dist/
	for platform in $(PLATFORMS); do \
	  GOOS=$${platform%/*} GOARCH=$${platform#*/} $(RELEASE) -o bin/dist/sexton ./services/sexton && \
	  tar -czf "$(DIST)/sexton_$(or $(VERSION),dev)_$${platform%/*}_$${platform#*/}.tar.gz" -C bin/dist sexton LICENSE README.md || exit 1; \
	done
	cd "$(DIST)" && shasum -a 256 sexton_*.tar.gz > checksums.txt

demo: tools build ## Show each job on a throwaway cluster, and check each result
	go run ./internal/e2e/cmd/demo

sandbox: tools build ## Leave that cluster and Sexton running, until Ctrl-C
	@go build -o bin/sandbox ./internal/e2e/cmd/sandbox
	@exec bin/sandbox $(SANDBOX)

# These tests are bound by the processor, which dozens of processes share. They finish sooner if garbage is collected less
# often, if each program of a control plane uses one core, and if a process that wakes does not interrupt another (Linux).
LESS_CPU := GOGC=300 SEXTON_TOOL_PROCS=1 $(if $(shell command -v chrt),chrt --batch 0)

E2E := $(LESS_CPU) go test -count=1 -timeout=20m -p=2 -parallel=$(PARALLEL)

# $(call exactly,TESTS) is a pattern for -run or -skip. $(call check-list,VARIABLE) fails if a test in that list is gone.
exactly = "^($$(echo $(1) | tr ' ' '|'))$$"
check-list = for name in $($(1)); do grep -q "^func $$name(" internal/e2e/*_test.go || { echo "There is no $$name: update $(1)." >&2; exit 1; }; done

# The longest end-to-end tests. Most are of damage to the store, upgrades from each release, crashes and long outages.
RECOVERY := \
  TestAHoldOf300IsOneMessageAfterAnOutageOfTheReceiverAndAKill \
  TestAfterDamageToAnyFileSextonHasEverythingOrSaysWhatItLostAndHolds \
  TestAnUpgradeKeepsWhatOperatorsSaidAndFinishesTheWork \
  TestARefreshInAnyStateGoesOnOnceAfterAnUpgrade \
  TestWhatTheFirstReleasePinnedCanBeAppliedAfterAnUpgrade \
  TestStagesKeepTheirOrderAcrossClustersThroughAKillAtEachStep \
  TestProductionWaitsWhileTheStagingClusterIsUnreachable \
  TestALargeInventorySurvivesKillAndDowntime \
  TestNATSRestartsDuringAThousandChangesAndEachIsHandled \
  TestAnOutageOfTheClusterUsesUpNoAttempts \
  TestWithNATSDownAPushGets503AndWorkResumesAfterwards \
  TestWhileAnOwnerIsUnknownNothingIsDeleted \
  TestANameThatComesBackAsAnotherClusterIsRefusedUntilItIsForgotten \
  TestAKindThatListsSlowlyHoldsOnlyWhatNeedsItAndIsNamed \
  TestAFullDiskIsNamedEverywhereAndWorkResumesByItself \
  TestAnOldCopyOfTheStoreHoldsEveryWriteAndGetsBackLaterPausesAndRejections \
  TestARestoredBackupHoldsAndThenUndoesNothingThatCameLater \
  TestAGraceStandsStillWhileTheOwnersKindIsAway \
  TestARemovedKindDoesNotBlockAndADiscoveryOutageDoes \
  TestAClusterJoinsByStartingItsServicesAndOneThatHangsDelaysNoOther \
  TestAPushTakenWhileOnlyTheGatewayRunsIsNotMissed \
  TestPushesWaitForTheWindowAcrossACrashAndOnlyTheNewestIsApplied \
  TestKillStraightAfterThe200RefreshesEverythingOnce \
  TestStandbysTakeOverAndAFrozenPlannerStaysOut \
  TestARuleThatTricklesStopsAtItsBudgetAcrossAFailover \
  TestAnApprovalThatIsCutShortApprovesNothing \
  TestAWrongClockLosesNoPush \
  TestARuleThatSuddenlyMatchesAThousandDeletesNoneUntilApproved \
  TestTwoSextonsOnOneClusterBothSaySo \
  TestDropsAndDeadLettersOutlastPausesAndEdits \
  TestAHoldAndABudgetOutlastEditsOfTheirRule \
  TestRejectionsOutlastEditsOfTheirRule \
  TestAWorkerWithAnOldStoreWaitsEvenWhileNoWatcherRuns \
  TestWhenCopiesHaveUsedUpTheirBudgetDeletesWaitAndPausesWork \
  TestAnUpgradeOfTheChartKeepsThePasswordsAndCanAddTheNotifier \
  TestTheTagIsCheckedAgainJustBeforeAPinAndDelaysNoOtherImageForLong \
  TestRolesWithoutCronJobsAndRolloutsServeForAllElse \
  TestEachServiceNeedsOnlyItsDocumentedPermissions \
  TestEachCleanupPresetTakesItsTargetsAndNoDecoy

# The short chaos run is left to test-race.
test: tools deploy-tools test-unit ## Run the unit, package and end-to-end tests, but for test-recovery's; none needs root
	$(E2E) -skip $(call exactly,$(RECOVERY) TestTheGuaranteesHoldInAShortRun) ./internal/e2e/...

test-recovery: tools deploy-tools mail-tools ## Run the longest end-to-end tests, most of them of a damaged store, upgrades, crashes and outages
	@$(call check-list,RECOVERY)
	$(E2E) -run $(call exactly,$(RECOVERY)) ./internal/e2e

# Several of these tests only wait out a timeout, so more run at once than there are cores.
UNIT := -p=4 -parallel=8

test-unit: ## Run the tests that need no cluster, in under a minute
	go test $(UNIT) ./...

# What runs against a -race build, besides the short chaos run: each job, failovers, outages and several clusters.
RACED := \
  TestSeparateProcessesShareTheWorkUnderOneTrace \
  TestRelatedEditsRollEachWayOfReadingThemOnce \
  TestPollingFindsATagThatMovedWhileSextonWasDown \
  TestACustomOwnerClaimsWhatAReplicaSetDoes \
  TestAnInventoryGoesLastFirstAndTheFinalizerAfterIt \
  TestTheRightAnchorsGoInEveryCluster \
  TestAChangeOfTheIDReapsTheFormerInstanceAndNothingElse \
  TestObjectsExpireOnTimeAfterAnEventAndCanComeBack \
  TestInApproveModeEachActionOfEachJobWaits \
  TestPlanListsWhatARuleThenDoesAndBacktestWhatItDid \
  TestAKindIsWatchedFromWhenItIsServedUntilNoRuleNeedsIt \
  TestStandbysTakeOverAndAFrozenPlannerStaysOut \
  TestARuleThatTricklesStopsAtItsBudgetAcrossAFailover \
  TestWithNATSDownAPushGets503AndWorkResumesAfterwards \
  TestATeamsAnnotationsSendItsPushesAndDeletesToItsChannel
RACE_BINARY := $(CURDIR)/bin/race/sexton

# Property tests run in one goroutine, so a few of their cases do here.
test-race: tools ## Run the unit and package tests, and some end-to-end tests, under the race detector (needs gcc)
	@$(call check-list,RACED)
	CGO_ENABLED=1 RAPID_CHECKS=10 go test -race ./... ./internal/e2e/packages
	CGO_ENABLED=1 go build -race -o "$(RACE_BINARY)" ./services/sexton
	SEXTON_BINARY="$(RACE_BINARY)" go test -count=1 -timeout=20m -parallel=2 ./internal/e2e -run $(call exactly,$(RACED))
	SEXTON_BINARY="$(RACE_BINARY)" go test -count=1 ./internal/e2e/chaos

# It fills the build cache for test-race, which CI does while other tests wait.
.PHONY: compile-race
compile-race:
	CGO_ENABLED=1 go build -race ./...

test-console: tools gitea-tools ## Use the console in a real Chromium, which must be installed
	go test -count=1 -tags=console ./internal/e2e -run '^TestConsole'

test-old-nats: $(OLD_NATS)/usr/sbin/nats-server ## Check that Debian's nats-server is refused, and its store taken over (Debian)
	SEXTON_OLD_NATS="$<" go test -count=1 -tags=oldnats ./internal/bus -run '^TestDebiansServer'

# The package is only unpacked, since installing it would start a server.
$(OLD_NATS)/usr/sbin/nats-server:
	mkdir -p "$(OLD_NATS)" && cd "$(OLD_NATS)" && apt-get download nats-server && dpkg -x nats-server_*.deb . && rm nats-server_*.deb

test-node: tools deploy-tools gitea-tools build ## Run the tests with a real kubelet, Helm and Docker (Linux, root)
	GOWORK=off go mod download # the tests have no network
	go test -count=1 -timeout=25m -tags=node ./internal/e2e/node/

chaos: tools build ## Judge the guarantees under 500 faults (about 90 minutes); CHAOS='-h' lists the options
	go run ./internal/e2e/cmd/chaos $(CHAOS)

bench: tools build ## Measure speed and memory against a bare client (45 to 80 min)
	go test ./services/planner -run '^$$' -bench . -benchtime 1x
	go run ./internal/e2e/cmd/bench $(BENCH)

lint: lint-tools ## Check the Go code, tests included, and the schemas
	GOWORK=off go mod tidy -diff
	go vet -tags=node,console,oldnats,profile ./... ./internal/e2e/...
	"$(LINT_TOOLS)/bin/golangci-lint" run ./... ./internal/e2e/...
	cd proto && "$(LINT_TOOLS)/bin/buf" lint && "$(LINT_TOOLS)/bin/buf" format --diff --exit-code

generate: lint-tools ## Regenerate the Go code of the schemas, the CRDs, the chart's list of kinds and the reference
	GOBIN="$(GENERATORS)" go install google.golang.org/protobuf/cmd/protoc-gen-go connectrpc.com/connect/cmd/protoc-gen-connect-go
	GOBIN="$(GENERATORS)" go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_GEN)
	cd proto && PATH="$(GENERATORS):$$PATH" "$(LINT_TOOLS)/bin/buf" generate
	"$(GENERATORS)/controller-gen" crd paths=./internal/jobs/... output:dir=deploy/crds
	rm -rf deploy/chart/files/crds && cp -R deploy/crds deploy/chart/files/
	go run ./internal/e2e/cmd/chartkinds
	go run ./internal/e2e/cmd/reference

GENERATED = find proto deploy docs -type f -exec cksum {} + | sort

check-generated: ## Fail if `make generate` changes anything
	@mkdir -p bin && $(GENERATED) > bin/generated.before
	@$(MAKE) --no-print-directory generate
	@$(GENERATED) | diff bin/generated.before - || { echo "These files were stale. Commit what make generate has written." >&2; exit 1; }

tools: ## Install etcd, the Kubernetes programs and kubectl into the cache
	@test -x "$(KUBE_TOOLS)/bin/kube-apiserver" || $(MAKE) --no-print-directory install-control-plane

lint-tools:
	@test -x "$(LINT_TOOLS)/bin/golangci-lint" || $(MAKE) --no-print-directory install-linters

deploy-tools:
	@test -x "$(DEPLOY_TOOLS)/bin/helm" || $(MAKE) --no-print-directory install-deploy-tools

gitea-tools:
	@test -x "$(GITEA_TOOLS)/bin/gitea" || $(MAKE) --no-print-directory install-gitea

mail-tools:
	@test -x "$(MAIL_TOOLS)/bin/mailpit" || $(MAKE) --no-print-directory install-mailpit

.PHONY: install-control-plane install-linters install-deploy-tools install-gitea install-mailpit

install-mailpit:
	$(call conda,$(MAIL_TOOLS),mailpit=$(MAILPIT))

install-gitea:
	$(call conda,$(GITEA_TOOLS),gitea=$(GITEA))

install-deploy-tools:
	$(call conda,$(DEPLOY_TOOLS),kubernetes-helm=$(HELM) $(if $(filter Linux,$(shell uname)),docker-compose=5.5.1 prometheus=2.34.0 coredns=1.8.4))

install-control-plane:
	$(call conda,$(KUBE_TOOLS),kubernetes-server=$(KUBERNETES) kubernetes-client=$(KUBERNETES) etcd=3.4.16)

install-linters:
	$(call conda,$(LINT_TOOLS),golangci-lint=$(GOLANGCI_LINT) buf=$(BUF))
