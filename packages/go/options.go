package clattering

import (
	"fmt"
	"net/url"
)

// An Option is a choice for [Start]. The broker checks it when it starts.
type Option struct {
	flag  string
	login *url.Userinfo
}

func flag(name string, value any) Option {
	return Option{flag: fmt.Sprintf("--%s=%v", name, value)}
}

// Topic adds a topic that exists once the broker has started.
func Topic(name string, partitions int32) Option {
	return flag("topic", fmt.Sprintf("%s:%d", name, partitions))
}

// Set sets a broker setting, under Kafka's name for it.
func Set(name string, value any) Option { return flag("set", fmt.Sprintf("%s=%v", name, value)) }

// Config reads settings from a Kafka server.properties.
func Config(path string) Option { return flag("config", path) }

// Seed creates the topics and records of a seed file, at the start and after each reset.
func Seed(path string) Option { return flag("seed", path) }

// Brokers starts a cluster of this many brokers, with the ids 1, 2 and so on.
func Brokers(count int) Option { return flag("brokers", count) }

// Port makes the broker listen on this port, and a cluster on the following ones too.
func Port(port int) Option { return flag("port", port) }

// User adds a user, and makes every client log in. The [Broker] acts as the first user.
func User(name, password string) Option {
	option := flag("user", name+":"+password)
	option.login = url.UserPassword(name, password)
	return option
}
