package producer

// crowdMemory is the least number of requests for which a crowd's size is remembered. It is forgotten after twice as many.
const crowdMemory = 16

// crowd follows how many of a topic's sends are under way at once. It is not safe for concurrent use.
type crowd struct {
	senders          int
	peak, formerPeak int
	peakAge          int // in requests
}

func (c *crowd) join() {
	c.senders++
	c.peak = max(c.peak, c.senders)
}

func (c *crowd) leave(senders int) { c.senders -= senders }

func (c *crowd) noteRequest() {
	c.peakAge++
	if c.peakAge == crowdMemory {
		c.formerPeak, c.peak, c.peakAge = c.peak, c.senders, 0
	}
}

// isHalf reports whether so many senders are at least half of the recent crowd.
func (c *crowd) isHalf(senders int) bool { return 2*senders >= max(c.peak, c.formerPeak) }
