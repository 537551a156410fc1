/* Between libkpack and the remote plug-in, which holds all the network code. The two ship together, so any change gives
 * the table a new symbol and the old one goes. Every function is thread-safe, returns within the timeout, and writes
 * what has gone wrong into `outcome`, with no secret. */
#ifndef KPACK_REMOTE_PLUGIN_H
#define KPACK_REMOTE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#define KPK_REMOTE_SYMBOL "kpk_remote_v3"
#define KPK_REMOTE_FAILED (-1)

typedef enum kpk_remote_fault {
  KPK_REMOTE_NO_FAULT,
  KPK_REMOTE_UNREACHABLE,
  KPK_REMOTE_TIMEOUT,
  KPK_REMOTE_DENIED,
  KPK_REMOTE_SERVER_ERROR,
  /* `get` has succeeded, but S3 answers for what is missing as it does for what the reader may not have. */
  KPK_REMOTE_ABSENT_OR_DENIED
} kpk_remote_fault;

typedef struct kpk_remote_outcome {
  kpk_remote_fault fault;
  char text[512];
} kpk_remote_outcome;

/* Strings are empty when they are not set. */
typedef struct kpk_remote_options {
  const char* url;
  const char* key_file;
  const char* token;
  const char* ca_file;
  uint64_t timeout_ms;
  uint64_t expiry_seconds; /* 0 for none. */
  uint32_t read_only;
  /* Called from any thread. Once it gives 1, all calls together get one more timeout. */
  int (*is_exiting)(void);
  /* Calls `block(data)`, which only waits for the network. The process may fork meanwhile. */
  void (*allow_fork)(void (*block)(const void* data), const void* data);
} kpk_remote_options;

typedef struct kpk_remote_item {
  const char* name;
  const char* bytes;
  size_t size;
} kpk_remote_item;

typedef struct kpk_remote_store {
  void* state;
  uint32_t can_write;
  uint32_t has_leases;
} kpk_remote_store;

/* `bytes` is NULL for something that was there but failed its authentication. */
typedef void (*kpk_remote_found)(void* receiver, size_t index, const char* bytes, size_t size);

typedef struct kpk_remote_table {
  /* Connects to nothing. */
  int (*open)(const kpk_remote_options* options, kpk_remote_store* store, kpk_remote_outcome* outcome);
  void (*close)(void* state);
  /* Takes only the items' names. If it fails, it may still have found some. */
  int (*get)(void* state, const kpk_remote_item* items, size_t count, kpk_remote_found found, void* receiver,
             kpk_remote_outcome* outcome);
  /* If it fails, it may still have stored some. */
  int (*put)(void* state, const kpk_remote_item* items, size_t count, kpk_remote_outcome* outcome);
  /* 1 if nobody has the lease, and then it is taken for that long, which may be 0. */
  int (*lease)(void* state, const char* name, uint32_t milliseconds, kpk_remote_outcome* outcome);
  /* With 0 it is released. */
  int (*renew)(void* state, const char* name, uint32_t milliseconds, kpk_remote_outcome* outcome);
  /* Writes where the credentials come from as the text, and none of them. */
  void (*describe_credentials)(void* state, kpk_remote_outcome* outcome);
} kpk_remote_table;

#endif /* KPACK_REMOTE_PLUGIN_H */
