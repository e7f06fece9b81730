package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/IBM/sarama"
)

type saramaMember struct {
	topic    string
	producer sarama.SyncProducer
	group    sarama.ConsumerGroup
}

func newSarama(brokers []string, topic, group string) member {
	config := sarama.NewConfig()
	config.Producer.Partitioner = sarama.NewManualPartitioner
	config.Producer.RequiredAcks = sarama.WaitForAll
	config.Producer.Return.Successes = true
	config.Producer.Retry.Max = 600
	config.Consumer.Retry.Backoff = 200 * time.Millisecond
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Offsets.AutoCommit.Interval = commitInterval
	config.Consumer.Group.Heartbeat.Interval = heartbeatInterval
	config.Consumer.Group.Rebalance.Retry.Backoff = 200 * time.Millisecond

	producer, err := sarama.NewSyncProducer(brokers, config)
	check(err)
	consumer, err := sarama.NewConsumerGroup(brokers, group, config)
	check(err)
	return &saramaMember{topic, producer, consumer}
}

func (m *saramaMember) send(partition int32, value string) error {
	_, _, err := m.producer.SendMessage(&sarama.ProducerMessage{
		Topic: m.topic, Partition: partition, Value: sarama.StringEncoder(value)})
	return err
}

// Each call of Consume lasts for one generation.
func (m *saramaMember) consume(ctx context.Context) {
	for ctx.Err() == nil {
		if err := m.group.Consume(ctx, []string{m.topic}, m); err != nil {
			log.Print(err)
			time.Sleep(heartbeatInterval)
		}
	}
	check(m.group.Close())
}

func (m *saramaMember) Setup(session sarama.ConsumerGroupSession) error {
	report("assigned", session.Claims()[m.topic])
	return nil
}

func (m *saramaMember) Cleanup(session sarama.ConsumerGroupSession) error {
	report("revoked", session.Claims()[m.topic])
	return nil
}

func (m *saramaMember) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		fmt.Println("read", message.Partition, message.Offset, string(message.Value))
		session.MarkMessage(message, "")
	}
	return nil
}
