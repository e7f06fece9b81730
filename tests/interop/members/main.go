// A group member on Sarama or franz-go. ../README.md has the line protocol.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

const (
	commitInterval    = 200 * time.Millisecond
	heartbeatInterval = 500 * time.Millisecond
)

type member interface {
	send(partition int32, value string) error
	// consume leaves the group and returns once ctx has ended.
	consume(ctx context.Context)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func report(event string, partitions []int32) {
	for _, partition := range partitions {
		fmt.Println(event, partition)
	}
}

func main() {
	mode, brokers, topic, group := os.Args[1], strings.Split(os.Args[2], ","), os.Args[3], os.Args[4]
	var client member
	if mode == "sarama" {
		client = newSarama(brokers, topic, group)
	} else {
		client = newFranz(brokers, topic, group, mode == "franz-consumer")
	}

	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for {
			var partition int32
			var value string
			if _, err := fmt.Scanln(&partition, &value); err != nil {
				return
			}
			check(client.send(partition, value))
		}
	}()
	client.consume(ctx)
}
