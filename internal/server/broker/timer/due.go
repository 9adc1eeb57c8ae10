package timer

import (
	"strconv"
	"time"

	"github.com/rocketmqgo/rocketmq-go/internal/server/broker/machine"
	"github.com/rocketmqgo/rocketmq-go/internal/wire/protocol"
)

// Rules are the broker's settings for delays.
type Rules struct {
	BrokerName  string
	Levels      []time.Duration
	TimerEnable bool
	MaxDelay    time.Duration
}

const atOnce = 0

// Requested reports whether properties hold a delay level above 0 or a timer that has not run yet.
func Requested(properties []byte) bool {
	level, err := delayLevel(properties)
	name, _ := timerProperty(properties)
	return level > 0 || err != nil || name != ""
}

func delayLevel(properties []byte) (int, error) {
	text := protocol.Property(properties, protocol.PropDelayLevel)
	if len(text) == 0 {
		return 0, nil
	}
	level, err := strconv.Atoi(string(text))
	if err != nil {
		return 0, notANumber(protocol.PropDelayLevel, text)
	}
	return level, nil
}

// timerProperty returns the property that sets the timer, if any. A message with TIMER_OUT_MS is a copy of one that
// has been through its timer, such as a dead letter.
func timerProperty(properties []byte) (name string, value []byte) {
	for _, name := range [...]string{protocol.PropTimerDelaySec, protocol.PropTimerDelayMs, protocol.PropTimerDeliverMs} {
		if value = protocol.Property(properties, name); len(value) > 0 && len(protocol.Property(properties, protocol.PropTimerOutMs)) == 0 {
			return name, value
		}
	}
	return "", nil
}

// dueTime returns when to deliver a message, or atOnce. A delay level overrides a timer.
func (s *Schedule) dueTime(properties []byte, rules Rules) (due int64, isTimer bool, err error) {
	level, err := delayLevel(properties)
	if err != nil {
		return atOnce, false, err
	}
	if level = min(level, len(rules.Levels)); level > 0 {
		return s.env.After(rules.Levels[level-1].Milliseconds()), false, nil
	}
	name, text := timerProperty(properties)
	if name == "" {
		return atOnce, false, nil
	}
	if !rules.TimerEnable {
		return atOnce, false, machine.Refuse(protocol.SystemError, "timers are switched off on this broker: set timerWheelEnable=true")
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return atOnce, false, notANumber(name, text)
	}
	n = min(max(n, 0), 1<<50) // far enough ahead to be refused, without overflow
	var delay int64
	switch name {
	case protocol.PropTimerDelaySec:
		delay, due = n*1000, s.env.After(n*1000)
	case protocol.PropTimerDelayMs:
		delay, due = n, s.env.After(n)
	default:
		delay, due = n-s.env.Now(), n
	}
	if delay <= 0 {
		return atOnce, false, nil
	}
	if delay > rules.MaxDelay.Milliseconds() {
		return atOnce, false, machine.Refuse(protocol.MessageIllegal, "%s=%s is further ahead than timerMaxDelaySec allows, %v", name, text, rules.MaxDelay)
	}
	return due, true, nil
}

func notANumber(name string, value []byte) error {
	return machine.Refuse(protocol.MessageIllegal, "the property %s is %.40q, which is not a whole number", name, value)
}
