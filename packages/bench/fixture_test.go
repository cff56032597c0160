// Package bench prints the milliseconds that each test with a broker takes.
package bench

import (
	"fmt"
	"testing"
	"time"

	"clattering"
)

func TestFixture(t *testing.T) {
	for i := 0; i < 21; i++ {
		start := time.Now()
		t.Run("writes a record", func(t *testing.T) {
			clattering.Start(t, clattering.Topic("orders", 1)).Produce("orders", clattering.Value("tea"))
		})
		fmt.Println("sample", time.Since(start).Seconds()*1000)
	}
}
