package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
)

// Pool lends rigs. It starts one only when none is idle, so it never has more than are borrowed at one time.
// Its methods are safe for concurrent use.
type Pool struct {
	binary Binary

	mu   sync.Mutex
	idle []pooledRig

	// sharing is held while the shared rig is prepared, so that all who ask meanwhile get the same one.
	sharing sync.Mutex
	shared  *Loan
	sharers int
}

// pooledRig is a rig, and what its cluster held when it was new.
type pooledRig struct {
	*Rig
	original inventory
}

// Loan is a borrowed rig. Call either Return or Discard, once.
type Loan struct {
	Rig *Rig
	// Return lets the pool lend the rig again.
	Return func()
	// Discard is for a rig that may be damaged. One that is shared is only returned.
	Discard func()
}

// NewPool returns an empty pool of rigs that run a binary.
func NewPool(binary Binary) *Pool { return &Pool{binary: binary} }

// Borrow lends a rig that nobody else has. The objects that earlier borrowers made are gone.
func (p *Pool) Borrow(ctx context.Context) (*Loan, error) {
	rig, err := p.take(ctx)
	if err != nil {
		return nil, err
	}
	return &Loan{Rig: rig.Rig, Return: func() { p.put(rig) }, Discard: rig.discard}, nil
}

// Share lends the rig that all who call Share have at present.
func (p *Pool) Share(ctx context.Context) (*Loan, error) {
	p.sharing.Lock()
	defer p.sharing.Unlock()
	if p.sharers == 0 {
		loan, err := p.Borrow(ctx)
		if err != nil {
			return nil, err
		}
		p.shared = loan
	}
	p.sharers++
	return &Loan{Rig: p.shared.Rig, Return: p.leaveShared, Discard: p.leaveShared}, nil
}

func (p *Pool) leaveShared() {
	p.sharing.Lock()
	defer p.sharing.Unlock()
	p.sharers--
	if p.sharers == 0 {
		p.shared.Return()
	}
}

// take returns an idle rig, or a new one. It cleans a rig only when that is needed again, so a run of one test saves the time.
func (p *Pool) take(ctx context.Context) (pooledRig, error) {
	rig, found := p.takeIdle()
	if !found {
		return p.start(ctx)
	}
	if err := rig.original.restore(ctx, rig.Cluster); err != nil {
		fmt.Fprintln(os.Stderr, "replacing a cluster that could not be cleaned:", err)
		rig.discard()
		return p.start(ctx)
	}
	return rig, nil
}

func (p *Pool) start(ctx context.Context) (pooledRig, error) {
	rig, err := Start(ctx, p.binary)
	if err != nil {
		return pooledRig{}, err
	}
	original, err := takeInventory(ctx, rig.Cluster)
	if err != nil {
		return pooledRig{}, errors.Join(err, rig.Stop())
	}
	return pooledRig{Rig: rig, original: original}, nil
}

func (p *Pool) takeIdle() (rig pooledRig, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return pooledRig{}, false
	}
	rig = p.idle[0]
	p.idle = p.idle[1:]
	return rig, true
}

func (p *Pool) put(rig pooledRig) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, rig)
}

func (r pooledRig) discard() {
	if err := r.Stop(); err != nil {
		fmt.Fprintln(os.Stderr, "stopping a cluster:", err)
	}
}

// Stop stops the rigs. All must have been returned.
func (p *Pool) Stop() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, rig := range p.idle {
		err = errors.Join(err, rig.Stop())
	}
	p.idle = nil
	return err
}
