package access

import "testing"

func TestMostSpecificQuotaAppliesAndSaysWhoSharesIt(t *testing.T) {
	user, client, anyone := Part{Named, "ann"}, Part{Named, "app"}, Part{Scope: Default}
	order := []struct{ set, drawnOn Entity }{
		{Entity{user, client}, Entity{user, client}},
		{Entity{user, anyone}, Entity{user, client}},
		{Entity{User: user}, Entity{User: user}},
		{Entity{anyone, client}, Entity{user, client}},
		{Entity{anyone, anyone}, Entity{user, client}},
		{Entity{User: anyone}, Entity{User: user}},
		{Entity{Client: client}, Entity{Client: client}},
		{Entity{Client: anyone}, Entity{Client: client}},
	}
	p := Policy{Quotas: map[Quota]float64{
		{Entity{user, client}, Fetched}:                100,
		{Entity{User: Part{Named, "bob"}}, Produced}:   100,
		{Entity{user, Part{Named, "other"}}, Produced}: 100,
	}}
	for i, q := range order {
		p.Quotas[Quota{q.set, Produced}] = float64(i + 1)
	}
	for i, q := range order {
		if limit, allowance := p.QuotaOf("ann", "app", Produced); limit != float64(i+1) || allowance != (Quota{q.drawnOn, Produced}) {
			t.Errorf("with %+v first: got quota %v, drawn on %+v", q.set, limit, allowance)
		}
		delete(p.Quotas, Quota{q.set, Produced})
	}
	if limit, _ := p.QuotaOf("ann", "app", Produced); limit != 0 {
		t.Errorf("another's quota of %v applies", limit)
	}
}
