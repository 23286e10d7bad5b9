// Package price has what AWS charges for the things that Silt uses. The console and the benchmarks both reckon with it.
package price

// AWS's list prices in us-east-1, in dollars. A LIST costs the same as a PUT, and a DELETE is free. S3 counts a GB as 2^30 bytes.
const (
	perGiBMonth     = 0.023
	perPut          = 0.005 / 1000
	perGet          = 0.0004 / 1000
	perCrossZoneGiB = 0.02

	gib          = 1 << 30
	monthSeconds = 730 * 3600
)

// Requests returns the dollars that so many requests to the bucket cost.
func Requests(puts, gets float64) float64 { return puts*perPut + gets*perGet }

// Rates are what is charged for besides storage, each as an amount per second.
type Rates struct{ Puts, Gets, CrossZoneBytes float64 }

// Add adds other rates to these.
func (r *Rates) Add(other Rates) {
	r.Puts += other.Puts
	r.Gets += other.Gets
	r.CrossZoneBytes += other.CrossZoneBytes
}

// A Bill is in dollars.
type Bill struct{ Storage, Puts, Gets, CrossZone float64 }

// Month returns the bill for keeping so many bytes, and going on at these rates, for a month of 730 hours.
func Month(storedBytes int64, r Rates) Bill {
	return Bill{
		Storage:   float64(storedBytes) / gib * perGiBMonth,
		Puts:      r.Puts * monthSeconds * perPut,
		Gets:      r.Gets * monthSeconds * perGet,
		CrossZone: r.CrossZoneBytes / gib * monthSeconds * perCrossZoneGiB,
	}
}

// Requests returns the part of the bill that is for requests to the bucket.
func (b Bill) Requests() float64 { return b.Puts + b.Gets }

// Total returns the whole bill.
func (b Bill) Total() float64 { return b.Storage + b.Requests() + b.CrossZone }
