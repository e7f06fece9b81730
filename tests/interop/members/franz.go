package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type franzMember struct{ client *kgo.Client }

func newFranz(brokers []string, topic, group string, consumerProtocol bool) member {
	reporter := func(event string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, moved map[string][]int32) {
			report(event, moved[topic])
		}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(brokers...),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
		kgo.MetadataMinAge(200 * time.Millisecond),
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumeTopics(topic),
		kgo.ConsumerGroup(group),
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.AutoCommitInterval(commitInterval),
		kgo.HeartbeatInterval(heartbeatInterval),
		kgo.OnPartitionsAssigned(reporter("assigned")),
		kgo.OnPartitionsRevoked(reporter("revoked")),
		kgo.OnPartitionsLost(reporter("revoked")),
	}
	if consumerProtocol {
		options = append(options, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(append(options, franzSecurity()...)...)
	check(err)
	return franzMember{client}
}

func (m franzMember) send(partition int32, value string) error {
	record := &kgo.Record{Partition: partition, Value: []byte(value)}
	return m.client.ProduceSync(context.Background(), record).FirstErr()
}

func (m franzMember) consume(ctx context.Context) {
	defer m.client.Close()
	for ctx.Err() == nil {
		fetches := m.client.PollFetches(ctx)
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		fetches.EachRecord(func(record *kgo.Record) {
			fmt.Println("read", record.Partition, record.Offset, string(record.Value))
		})
	}
}
