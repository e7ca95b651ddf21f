package controller

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"berthlb.io/berth/api/v1alpha1"
	"berthlb.io/berth/internal/config"
	"berthlb.io/berth/internal/controller/desired"
	"berthlb.io/berth/internal/ipam/allocator"
	"berthlb.io/berth/internal/iprange"
)

// namespaceLabel is not "namespace", which Prometheus gives to the scraped Pod's.
const namespaceLabel = "service_namespace"

// pendingReason stands for the reason of a Service that has no Allocated condition yet.
const pendingReason = "Pending"

// poolSeries is the descriptions for IPv4, for IPv6 and for both.
type poolSeries [3]*prometheus.Desc

func newPoolSeries(name, help string) (s poolSeries) {
	for i, prefix := range []string{"ipv4_", "ipv6_", ""} {
		s[i] = prometheus.NewDesc("metallb_allocator_"+prefix+name, help, []string{"pool"}, nil)
	}
	return s
}

func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	capacitySeries = newPoolSeries("addresses_total", "Addresses in the pool.")
	assignedSeries = newPoolSeries("addresses_in_use_total", "Addresses of the pool that are in use.")

	shareDesc     = newDesc("berth_allocator_namespace_addresses", "Addresses of the pool that the namespace's Services hold. One that two namespaces share counts for both.", "pool", namespaceLabel)
	allocatedDesc = newDesc("berth_allocator_services", "Services, by the reason of their Allocated condition; Pending until they have one.", "reason", namespaceLabel)
	waitingDesc   = newDesc("berth_allocator_waiting_services", "Services with no address, by the reason of their Allocated condition.", "reason", namespaceLabel)
	announcedDesc = newDesc("berth_announcement_services", "Services with an address, by their Announced condition.", "status", "reason", namespaceLabel)
	egressDesc    = newDesc("berth_egress_services", "Services that ask for egress, by their Egress condition.", "status", "reason", namespaceLabel)
	claimedDesc   = newDesc("berth_allocator_external_ip_conflicts", "Addresses of the namespace's Services that another Service has in spec.externalIPs.", namespaceLabel)
	leaseDesc     = newDesc("berth_allocator_leases", "The pool's AddressLeases, by state: Seeking, Bound, Overdue or Ended.", "pool", "state")
	leaseEndDesc  = newDesc("berth_allocator_overdue_lease_end_timestamp_seconds", "When a DHCP lease ends that its server does not renew.", "pool", "owner", "address")
	problemDesc   = newDesc("berth_config_problems", "Faults and warnings in the configuration: Invalid, Conflict, Refused, NotDelegated or ConfigurationWarning. The tenant is empty for the administrator's.", "kind", "reason", "tenant")
)

// tally is a set of series that count things. A series is removed when its count reaches zero.
type tally map[series]int

type series struct {
	desc *prometheus.Desc
	// labels has the values of desc's n labels.
	labels [3]string
	n      int
}

func (t tally) add(count int, desc *prometheus.Desc, labels ...string) {
	s := series{desc: desc}
	s.n = copy(s.labels[:], labels)
	t[s] += count
	if t[s] == 0 {
		delete(t, s)
	}
}

// metrics reports on pools and Services. Only the leader has these series, so
// that they can be summed over replicas.
type metrics struct {
	leading prometheus.Gauge
	latency prometheus.Histogram

	mu sync.Mutex
	// services is edited in place. The others are replaced whole.
	services, problems tally
	usage              map[string]allocator.Usage
	// holdings is what the namespaces hold.
	holdings, leases tally
}

// DeclareMetrics registers this package's metrics, for the manual.
func DeclareMetrics(reg prometheus.Registerer) { newMetrics(reg) }

func newMetrics(reg prometheus.Registerer) *metrics {
	m := &metrics{
		leading: promauto.With(reg).NewGauge(prometheus.GaugeOpts{
			Name: "berth_controller_leading", Help: "1 while this replica allocates.",
		}),
		latency: promauto.With(reg).NewHistogram(prometheus.HistogramOpts{
			Name: "berth_allocator_allocation_duration_seconds",
			Help: "Histogram of the time from learning that a Service can have an address to seeing it in the status. Waiting for a full pool does not count.",
			// From one write to the end of a queue of 10,000.
			Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
		services: tally{},
	}
	reg.MustRegister(m)
	return m
}

func (m *metrics) stepDown() {
	m.leading.Set(0)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.services, m.problems, m.usage, m.holdings, m.leases = tally{}, nil, nil, nil, nil
}

// countService follows a change of a Service. Either side may be nil. It counts what the API
// server has, so that metrics agree with conditions. A Service whose write keeps failing counts as waiting.
func (m *metrics) countService(before, now *desired.Observed) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.services.addService(+1, now)
	m.services.addService(-1, before)
}

func (t tally) addService(count int, o *desired.Observed) {
	if o == nil || o.Service == nil {
		return
	}
	reason := pendingReason
	if o.Allocated != nil {
		reason = o.Allocated.Reason
	}
	t.add(count, allocatedDesc, reason, o.Subject.Namespace)
	if o.Egress != nil {
		t.add(count, egressDesc, string(o.Egress.Status), o.Egress.Reason, o.Subject.Namespace)
	}
	switch {
	case len(o.Ingress) == 0:
		t.add(count, waitingDesc, reason, o.Subject.Namespace)
	case o.Announced != nil && reason != string(allocator.ForeignAddress):
		t.add(count, announcedDesc, string(o.Announced.Status), o.Announced.Reason, o.Subject.Namespace)
	}
}

// timeAllocation measures how long an allocated address takes to appear in the status.
func (m *metrics) timeAllocation(s *serviceState, o *desired.Observed, outcome *allocator.Outcome, now time.Time) {
	missing := slices.ContainsFunc(outcome.Addrs, func(addr netip.Addr) bool { return !slices.Contains(o.Service.Addrs, addr) })
	switch {
	case missing && s.allocatedAt.IsZero():
		s.allocatedAt = now
	case !missing && !s.allocatedAt.IsZero():
		if len(outcome.Addrs) > 0 {
			m.latency.Observe(now.Sub(s.allocatedAt).Seconds())
		}
		s.allocatedAt = time.Time{}
	}
}

func (m *metrics) setProblems(problems []config.Problem) {
	counts := tally{}
	for _, p := range problems {
		counts.add(1, problemDesc, cmp.Or(string(p.Ref.Owner().Kind), "ConfigMap"), string(p.Reason), p.Ref.Tenant)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.problems = counts
}

func (m *metrics) setUsage(usage map[string]allocator.Usage, shares []allocator.Share, claimed map[string]int) {
	holdings := tally{}
	for _, s := range shares {
		holdings.add(s.Addresses, shareDesc, s.Pool, s.Namespace)
	}
	for namespace, n := range claimed {
		holdings.add(n, claimedDesc, namespace)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.usage, m.holdings = usage, holdings
}

func (m *metrics) setLeases(leases []*v1alpha1.AddressLease) {
	counts := tally{}
	for _, l := range leases {
		counts.add(1, leaseDesc, l.Spec.Pool, string(cmp.Or(l.Status.State, v1alpha1.LeaseSeeking)))
		if l.Status.State == v1alpha1.LeaseOverdue && l.Status.EndsAt != nil {
			counts.add(int(l.Status.EndsAt.Unix()), leaseEndDesc, l.Spec.Pool, l.Spec.Owner, l.Status.Address)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.leases = counts
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, d := range slices.Concat(capacitySeries[:], assignedSeries[:], []*prometheus.Desc{shareDesc, allocatedDesc, waitingDesc, announcedDesc, egressDesc, claimedDesc, leaseDesc, leaseEndDesc, problemDesc}) {
		descs <- d
	}
}

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	m.mu.Lock()
	services, problems, usage, holdings, leases := maps.Clone(m.services), m.problems, m.usage, m.holdings, m.leases // the loop must not wait for a scrape
	m.mu.Unlock()
	for pool, u := range usage {
		capacitySeries.collect(out, pool, u.Capacity)
		assignedSeries.collect(out, pool, u.Assigned)
	}
	for _, t := range []tally{services, problems, holdings, leases} {
		for s, count := range t {
			out <- gauge(s.desc, float64(count), s.labels[:s.n]...)
		}
	}
}

func (s poolSeries) collect(out chan<- prometheus.Metric, pool string, n [2]int64) {
	for i, value := range [3]int64{n[iprange.IPv4], n[iprange.IPv6], iprange.Add(n[iprange.IPv4], n[iprange.IPv6])} {
		out <- gauge(s[i], float64(value), pool)
	}
}

// gauge turns a label that is not UTF-8 into an error for that series alone.
func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	m, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	if err != nil {
		return prometheus.NewInvalidMetric(desc, err)
	}
	return m
}
