/* kafka.h: the numbers of Kafka's protocol that the generator and the floor use. */
#ifndef KLAMM_LOAD_KAFKA_H
#define KLAMM_LOAD_KAFKA_H

enum { FRAME_SIZE_BYTES = 4, FRAME_MAX_BYTES = 64 << 20 };

enum {
    API_PRODUCE = 0,
    API_FETCH = 1,
    API_OFFSET_COMMIT = 8,
    API_OFFSET_FETCH = 9,
    API_FIND_COORDINATOR = 10,
    API_INIT_PRODUCER_ID = 22,
    API_END_TXN = 26,
    API_BARE_FRAME = 32000, /* Not Kafka's: the floor answers it without reading the body. */
};

enum {
    ERROR_OFFSET_OUT_OF_RANGE = 1,
    ERROR_COORDINATOR_LOAD_IN_PROGRESS = 14,
    ERROR_COORDINATOR_NOT_AVAILABLE = 15,
    ERROR_NOT_COORDINATOR = 16,
    ERROR_CONCURRENT_TRANSACTIONS = 51,
};

/* Where the fields of a record batch start. */
enum {
    BATCH_LENGTH_AT = 8,
    BATCH_LEADER_EPOCH_AT = 12,
    BATCH_MAGIC_AT = 16,
    BATCH_CRC_AT = 17,
    BATCH_ATTRIBUTES_AT = 21,
    BATCH_PRODUCER_ID_AT = 43,
    BATCH_PRODUCER_EPOCH_AT = 51,
    BATCH_SEQUENCE_AT = 53,
    BATCH_RECORD_COUNT_AT = 57,
    BATCH_RECORDS_AT = 61,
};

enum { BATCH_TRANSACTIONAL = 0x10, BATCH_CONTROL = 0x20 };

#endif
