// Command chaos shows that the judge catches broken builds, and then has it judge this one under faults.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sexton-dev/sexton/internal/e2e/chaos"
)

var (
	first   = flag.Uint64("seed", 1, "the first seed")
	seeds   = flag.Uint64("seeds", 10, "how many seeds to run")
	faults  = flag.Int("faults", 50, "faults per seed")
	outage  = flag.Duration("outage", time.Minute, "how long all of NATS is down")
	mutants = flag.Bool("mutants", true, "first check that the judge catches broken builds")
	only    = flag.String("mutant", "", "try only the broken builds whose name contains this")
	verbose = flag.Bool("v", false, "print each fault")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *mutants {
		err = catchMutants(ctx)
	}
	if err == nil {
		err = runSeeds(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func progress() io.Writer {
	if *verbose {
		return os.Stdout
	}
	return io.Discard
}

func catchMutants(ctx context.Context) (err error) {
	dir, err := os.MkdirTemp("", "sexton-mutant-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for _, mutant := range chaos.Mutants {
		if !strings.Contains(mutant.Name, *only) {
			continue
		}
		binary, err := mutant.Build(ctx, dir)
		if err != nil {
			return err
		}
		_, err = chaos.Run(ctx, chaos.Options{
			Seed:     1,
			Binary:   binary,
			Faults:   mutant.Faults,
			Outage:   6 * time.Second,
			Patience: 45 * time.Second,
			Progress: progress(),
		})
		_, details, found := strings.Cut(fmt.Sprint(err), "\n"+mutant.Problem)
		if !errors.As(err, &chaos.Verdict{}) || !found {
			return fmt.Errorf("the judge did not catch a build %s: %v", mutant.Name, err) //nolint:errorlint // it may be nil
		}
		details, _, _ = strings.Cut(details, "\n")
		fmt.Printf("Caught a build %s: %s%s\n", mutant.Name, mutant.Problem, details)
	}
	return nil
}

func runSeeds(ctx context.Context) (failures error) {
	total := chaos.Result{Moves: map[string]int{}}
	injected := map[string]int{}
	passed := 0
	for seed := *first; seed < *first+*seeds && ctx.Err() == nil; seed++ {
		schedule := chaos.Schedule(seed, *faults)
		began := time.Now()
		result, err := chaos.Run(ctx, chaos.Options{
			Seed:      seed,
			Binary:    "bin/sexton",
			Faults:    schedule,
			Outage:    *outage,
			Patience:  3 * time.Minute,
			ExtraTime: 35 * time.Second,
			Progress:  progress(),
			Keep:      true,
		})
		if err != nil {
			fmt.Printf("Seed %d FAILED: %v\n", seed, err)
			replay := fmt.Errorf("replay with: make chaos CHAOS='-seed %d -seeds 1 -faults %d -mutants=false -v'", seed, *faults)
			failures = errors.Join(failures, replay)
			continue
		}
		fmt.Printf("Seed %d passed in %s: %s\n", seed, time.Since(began).Round(time.Second), describe(len(schedule), result))
		for _, fault := range schedule {
			injected[fault]++
		}
		passed++
		addTo(&total, result)
	}
	fmt.Printf("%d of %d seeds passed: %s\n", passed, *seeds, describe(passed*(*faults), total))
	printCounts("Faults", injected)
	printCounts("Moves", total.Moves)
	fmt.Printf("%d of the kills after a write saw none in time, and were plain kills.\n", total.PlainKills)
	return errors.Join(failures, ctx.Err())
}

// addTo adds one seed's counts to the total, which keeps the longest recovery and the most warnings.
func addTo(total *chaos.Result, result chaos.Result) {
	total.Effects += result.Effects
	total.Decoys += result.Decoys
	total.PlainKills += result.PlainKills
	total.Recovery = max(total.Recovery, result.Recovery)
	total.Warnings = max(total.Warnings, result.Warnings)
	for move, count := range result.Moves {
		total.Moves[move] += count
	}
}

func printCounts(heading string, counts map[string]int) {
	fmt.Println(heading + ":")
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("  %4d  %s\n", counts[name], name)
	}
}

func describe(faults int, result chaos.Result) string {
	return fmt.Sprintf("%d faults, %d effects, %d decoys, recovery within %s, at most %d warnings from one process",
		faults, result.Effects, result.Decoys, result.Recovery.Round(time.Second), result.Warnings)
}
