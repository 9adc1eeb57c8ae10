package producer

// peakMemory is how many requests a peak counts for at least. It is forgotten after twice as many.
const peakMemory = 16

// concurrency counts a topic's sends that are under way, and remembers their recent peak. It is not safe for concurrent use.
type concurrency struct {
	senders          int
	peak, formerPeak int
	peakAge          int // in requests
}

func (c *concurrency) join() {
	c.senders++
	c.peak = max(c.peak, c.senders)
}

func (c *concurrency) leave(senders int) { c.senders -= senders }

func (c *concurrency) noteRequest() {
	c.peakAge++
	if c.peakAge == peakMemory {
		c.formerPeak, c.peak, c.peakAge = c.peak, c.senders, 0
	}
}

// isHalf reports whether so many senders are at least half of the recent peak.
func (c *concurrency) isHalf(senders int) bool { return 2*senders >= max(c.peak, c.formerPeak) }
