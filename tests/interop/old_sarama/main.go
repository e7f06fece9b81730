// Debian's Sarama at its defaults, which are the protocol of Kafka 0.8.2. For each codec it writes
// three records, and then prints all that it reads, and the offset that it has committed.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/Shopify/sarama"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func write(brokers []string, topic string, codec sarama.CompressionCodec) {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // A SyncProducer insists.
	config.Producer.Compression = codec
	producer, err := sarama.NewSyncProducer(brokers, config)
	check(err)
	for i := 0; i < 3; i++ {
		value := sarama.StringEncoder(fmt.Sprintf("%s-%d", codec, i))
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: topic, Value: value})
		check(err)
	}
	check(producer.Close())
}

func read(client sarama.Client, topic string) int64 {
	end, err := client.GetOffset(topic, 0, sarama.OffsetNewest)
	check(err)
	consumer, err := sarama.NewConsumerFromClient(client)
	check(err)
	partition, err := consumer.ConsumePartition(topic, 0, sarama.OffsetOldest)
	check(err)
	for message := range partition.Messages() {
		fmt.Println(message.Offset, string(message.Value))
		if message.Offset == end-1 {
			break
		}
	}
	return end
}

// Returns the group's offset as it was before.
func commit(client sarama.Client, topic string, offset int64) int64 {
	manager, err := sarama.NewOffsetManagerFromClient("old-sarama", client)
	check(err)
	partition, err := manager.ManagePartition(topic, 0)
	check(err)
	before, _ := partition.NextOffset()
	partition.MarkOffset(offset, "")
	partition.AsyncClose()
	check(manager.Close())
	return before
}

func main() {
	brokers, topic := os.Args[1:2], os.Args[2]
	for _, codec := range []sarama.CompressionCodec{
		sarama.CompressionNone, sarama.CompressionGZIP, sarama.CompressionSnappy} {
		write(brokers, topic, codec)
	}
	client, err := sarama.NewClient(brokers, nil)
	check(err)
	end := read(client, topic)
	commit(client, topic, end)
	fmt.Println("committed", commit(client, topic, end))
}
