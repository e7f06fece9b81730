/* parts.h: private to this folder. The image has several parts, each with its own file, and each
 * part replays its records, writes itself back as records and frees itself. A replay checks
 * everything before it changes anything. */
#pragma once

#include "metadata/image.h"
#include "metadata/record.h"
#include "protocol/messages/security_records.h"

struct image_output {
    const struct image *image;
    void (*emit)(void *sink, struct bytes record);
    void *sink;
    struct writer writer;
};

void image_emit(struct image_output *output, const struct schema *schema, const void *body);

/* brokers.c. `record` is a whole RegisterBrokerRecord. */
enum status brokers_register(struct image *image, struct bytes record);
enum status brokers_unregister(struct image *image, const struct unregister_broker_record *record);
enum status brokers_change(struct image *image,
                           const struct broker_registration_change_record *record);
enum status brokers_set_fenced(struct image *image, int32_t id, int64_t epoch, bool fenced);
void brokers_write(const struct image *image, struct image_output *output);
void brokers_free(struct image *image);

/* controllers.c. `record` is a whole RegisterControllerRecord. */
enum status controllers_register(struct image *image, struct bytes record);
enum status controllers_unregister(struct image *image,
                                   const struct unregister_controller_record *record);
void controllers_write(const struct image *image, struct image_output *output);
void controllers_free(struct image *image);

/* topics.c */
enum status topics_add(struct image *image, const struct topic_record *record);
enum status topics_remove(struct image *image, const struct remove_topic_record *record,
                          struct image_change *change);
enum status topics_set_partition(struct image *image, const struct partition_record *record,
                                 struct image_change *change);
enum status topics_change_partition(struct image *image,
                                    const struct partition_change_record *record,
                                    struct image_change *change);
enum status topics_clear_elr(struct image *image, const struct clear_elr_record *record,
                             struct image_change *change);
void topics_write(const struct image *image, struct image_output *output);
void topics_free(struct image *image);

/* settings.c */
enum status settings_set_feature(struct image *image, const struct feature_level_record *record);
enum status settings_set(struct image *image, const struct config_record *record,
                         struct image_change *change);
/* The features, and the settings of everything but topics. */
void settings_write(const struct image *image, struct image_output *output);
void settings_free(struct image *image);
void overrides_write(const struct map *overrides, int8_t resource_type, struct bytes resource_name,
                     struct image_output *output);
void overrides_free(struct map *overrides);

/* acls.c */
void acls_init(struct image *image);
enum status acls_add(struct image *image, const struct access_control_entry_record *entry);
enum status acls_remove(struct image *image, struct uuid id);
void acls_write(const struct image *image, struct image_output *output);
void acls_free(struct image *image);

/* users.c */
enum status users_set(struct image *image, const struct user_scram_credential_record *record);
enum status users_remove(struct image *image,
                         const struct remove_user_scram_credential_record *record);
void users_write(const struct image *image, struct image_output *output);
void users_free(struct image *image);

/* quotas.c */
enum status quotas_set(struct image *image, const struct client_quota_record *record);
void quotas_write(const struct image *image, struct image_output *output);
void quotas_free(struct image *image);

/* kept.c. Each `value` is a whole record. */
enum status kept_add_unknown(struct image *image, struct bytes value);
/* `subject` is a record of that type about the same thing. A null value removes what was kept. */
enum status kept_set_unused(struct image *image, int16_t type_id, const void *subject,
                            struct bytes value);
/* After a record has been applied. */
void kept_note_tags(struct image *image, const struct metadata_record *record, struct bytes value);
/* Adds to `value`, the encoding of `body`, the unknown tags that its original had. */
void kept_restore_tags(const struct image *image, const struct schema *schema, const void *body,
                       struct writer *value);
void kept_write(const struct image *image, struct image_output *output);
void kept_free(struct image *image);
