// The Go clients of the matrix. Usage: matrix franz-go|sarama|kafka-go BOOTSTRAP
//
// This file speaks the line protocol of ../README.md; each of the others drives one library.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
)

type client interface {
	module() string
	produce(topic string, partition int, codec string, values []string) error
	// consume runs one member until its context ends.
	consume(ctx context.Context, member, group, topic, mode string) error
	relay(group, from, to string, commit bool) error
	admin(command string, args []string) (any, error)
}

var (
	background = context.Background()
	errUnknown = errors.New("unknown command")
	// How to end each member, by its name.
	members = map[string]func(){}
)

func main() {
	bootstrap := os.Args[2]
	chosen := map[string]client{
		"franz-go": newFranz(bootstrap),
		"sarama":   newSarama(bootstrap),
		"kafka-go": newKafkaGo(bootstrap),
	}[os.Args[1]]
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		switch answer, err := run(chosen, words[0], words[1:]); {
		case err != nil:
			fmt.Printf("error %q\n", err)
		case answer == nil:
			fmt.Println("ok")
		default:
			fmt.Println("ok", strings.Trim(fmt.Sprint(answer), "[]"))
		}
	}
}

func run(c client, command string, args []string) (any, error) {
	switch command {
	case "version":
		return version(c.module()), nil
	case "produce":
		return nil, c.produce(args[0], number(args[1]), args[2], args[3:])
	case "join":
		ctx, cancel := context.WithCancel(background)
		done := make(chan struct{})
		members[args[0]] = func() { cancel(); <-done }
		go func() {
			defer close(done)
			report(c.consume(ctx, args[0], args[1], args[2], args[3]))
		}()
		return nil, nil
	case "leave":
		members[args[0]]()
		return nil, nil
	case "relay":
		return nil, c.relay(args[0], args[1], args[2], args[3] == "commit")
	}
	return c.admin(command, args)
}

func version(module string) string {
	info, _ := debug.ReadBuildInfo()
	for _, dependency := range info.Deps {
		if dependency.Path == module {
			return strings.TrimPrefix(dependency.Version, "v")
		}
	}
	return "unknown"
}

func received(member string, value []byte) {
	fmt.Printf("record %s %s\n", member, value)
}

func report(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		log.Print(err)
	}
}

func number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		log.Fatal(err)
	}
	return n
}
