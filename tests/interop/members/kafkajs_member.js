// A group member on KafkaJS. ../README.md has the line protocol.
const readline = require("node:readline");
const { Kafka, Partitioners, logLevel } = require("kafkajs");

async function main(bootstrap, topic, groupId) {
  const kafka = new Kafka({
    brokers: bootstrap.split(","),
    retry: { retries: 100, maxRetryTime: 500 },
    logLevel: logLevel.WARN,
    logCreator: () => (entry) => console.error(JSON.stringify(entry.log)),
  });
  const producer = kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner });
  const consumer = kafka.consumer({ groupId, heartbeatInterval: 500, maxWaitTimeInMs: 500 });

  let owned = [];
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => {
    for (const partition of owned) console.log(`revoked ${partition}`);
    owned = payload.memberAssignment[topic] ?? [];
    for (const partition of owned) console.log(`assigned ${partition}`);
  });
  await Promise.all([producer.connect(), consumer.connect()]);
  await consumer.subscribe({ topics: [topic], fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) =>
      console.log(`read ${partition} ${message.offset} ${message.value}`),
  });

  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [partition, value] = line.split(" ");
    await producer.send({ topic, messages: [{ partition: Number(partition), value }] });
  }
  await Promise.all([producer.disconnect(), consumer.disconnect()]);
  process.exit(0);
}

main(...process.argv.slice(2));
