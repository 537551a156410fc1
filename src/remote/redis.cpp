// Redis and Valkey. hiredis speaks the protocol, over a socket from libcurl, which brings TLS and bounded name
// look-ups to every version of hiredis.

#include <hiredis/hiredis.h>

#include "os/fork_gate.hpp"
#include "remote/curl.hpp"

namespace kpk::remote {
namespace {

using Command = std::vector<std::string>;
using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

class RedisConnection {
 public:
  RedisConnection(const std::string& address, const Options& options, Allowance& allowance)
      : easy_(make_easy(address, *options.trust)), reader_(redisReaderCreate(), redisReaderFree) {
    curl_easy_setopt(easy_.get(), CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(easy_.get(), CURLOPT_PROXY, "");
    curl_easy_setopt(easy_.get(), CURLOPT_SSL_ENABLE_ALPN, 0L);
    curl_easy_setopt(easy_.get(), CURLOPT_CONNECTTIMEOUT_MS, static_cast<long>(allowance.milliseconds_left()));
    check(curl_easy_perform(easy_.get()));
    check(curl_easy_getinfo(easy_.get(), CURLINFO_ACTIVESOCKET, &socket_));
  }

  /// All in one round trip.
  std::vector<Reply> exchange(const std::vector<Command>& commands, Allowance& allowance) {
    std::string request;
    for (const Command& command : commands) request += format(command);
    allowance.allow_for_upload(request.size());
    send(request, allowance);
    std::vector<Reply> replies;
    while (replies.size() < commands.size()) replies.push_back(receive(allowance));
    return replies;
  }

 private:
  static std::string format(const Command& command) {
    std::vector<const char*> words;
    std::vector<size_t> sizes;
    for (const std::string& word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    char* text = nullptr;
    const auto size = redisFormatCommandArgv(&text, static_cast<int>(words.size()), words.data(), sizes.data());
    if (size < 0) throw std::bad_alloc();
    const std::unique_ptr<char, void (*)(char*)> owner(text, redisFreeCommand);
    return {text, static_cast<size_t>(size)};
  }

  /// Whether hiredis has read a reply's first byte, and waits for the rest.
  bool is_inside_reply() const {
#if HIREDIS_MAJOR >= 1
    return reader_->ridx >= 0 && reader_->task[0]->type >= 0;
#else
    return reader_->ridx >= 0 && reader_->rstack[0].type >= 0;
#endif
  }

  void wait_for(Direction direction, const Allowance& allowance) const {
    const int longest = allowance.next_wait();
    allow_fork([&] { wait_for_socket(static_cast<Socket>(socket_), direction, longest); });
  }

  void send(std::string_view bytes, Allowance& allowance) {
    while (!bytes.empty()) {
      size_t sent = 0;
      const CURLcode code = curl_easy_send(easy_.get(), bytes.data(), bytes.size(), &sent);
      code == CURLE_AGAIN ? wait_for(Direction::kWrite, allowance) : check(code);
      bytes.remove_prefix(sent);
    }
  }

  Reply receive(Allowance& allowance) {
    std::string buffer(size_t{1} << 16, '\0');
    for (;;) {
      void* reply = nullptr;
      // No command here is answered by an array, a map or a set, for which hiredis would allocate whatever the server
      // claims.
      const bool is_array =
          !is_inside_reply() && reader_->pos < reader_->len && !contains("$+-:", {reader_->buf + reader_->pos, 1});
      if (is_array || redisReaderGetReply(reader_.get(), &reply) != REDIS_OK)
        fail_with(KPK_REMOTE_SERVER_ERROR, "it does not speak Redis's protocol");
      if (reply != nullptr) return {static_cast<redisReply*>(reply), freeReplyObject};
      size_t size = 0;
      const CURLcode code = curl_easy_recv(easy_.get(), buffer.data(), buffer.size(), &size);
      code == CURLE_AGAIN ? wait_for(Direction::kRead, allowance) : check(code);
      if (code == CURLE_OK && size == 0) fail_with(KPK_REMOTE_SERVER_ERROR, "it closed the connection");
      if (!allowance.count_answer(size)) fail_for_size();
      redisReaderFeed(reader_.get(), buffer.data(), size);
      allowance.milliseconds_left();
    }
  }

  Easy easy_;
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader_;
  curl_socket_t socket_ = CURL_SOCKET_BAD;
};

/// The number in the URL's path, or in its query as "db=N".
uint64_t database_in(const std::string& url) {
  std::optional<uint64_t> database;
  const auto take = [&](std::string_view text) {
    const std::optional<uint64_t> number = parse_number(text);
    if (!number) fail(ErrorKind::kInvalidArgument, "the path of a Redis URL is a database's number");
    if (database && database != number)
      fail(ErrorKind::kInvalidArgument, "KPACK_REMOTE names two databases; keep the one in its path");
    database = number;
  };
  if (const std::string path = replace_all(url_part(url, CURLUPART_PATH), "/", ""); !path.empty()) take(path);
  const std::string query = lower(url_part(url, CURLUPART_QUERY));
  for (std::string_view field : split(query, "&")) {
    if (consume_prefix(field, "db=")) take(field);
  }
  return database.value_or(0);
}

class RedisStore final : public Store {
 public:
  explicit RedisStore(Options options) : options_(std::move(options)) {
    const auto part = [&](CURLUPart which) { return url_part(options_.url, which); };
    const std::string port = part(CURLUPART_PORT);
    address_ = cat(part(CURLUPART_SCHEME) == "rediss" || part(CURLUPART_SCHEME) == "valkeys" ? "https://" : "http://",
                   part(CURLUPART_HOST), ':', port.empty() ? "6379" : port);
    const std::string user = part(CURLUPART_USER);
    const std::string password = options_.token.empty() ? part(CURLUPART_PASSWORD) : options_.token;
    // As for redis-cli, "redis://WORD@host" gives a password.
    if (!user.empty() || !password.empty()) greeting_.push_back({"AUTH"});
    for (const std::string& word : {user, password}) {
      if (!word.empty()) greeting_[0].push_back(word);
    }
    // A new connection is in database 0, and a user may lack the right to SELECT.
    if (const uint64_t database = database_in(options_.url); database != 0)
      greeting_.push_back({"SELECT", cat(database)});
  }

  Absence get(const std::vector<std::string>& names, const Found& found, Allowance& allowance) override {
    std::vector<Command> commands;
    for (const std::string& name : names) commands.push_back({"GET", key_of(name)});
    const std::vector<Reply> replies = run(commands, allowance);
    for (size_t i = 0; i < replies.size(); ++i) {
      if (replies[i]->type == REDIS_REPLY_STRING) found(i, {replies[i]->str, replies[i]->len});
    }
    return Absence::kPlain;
  }

  void put(const std::vector<Object>& objects, Allowance& allowance) override {
    std::vector<Command> commands;
    for (const Object& object : objects) {
      commands.push_back({"SET", key_of(object.name), object.bytes});
      if (options_.expiry_seconds > 0)
        commands.back().insert(commands.back().end(), {"EX", cat(options_.expiry_seconds)});
    }
    run(commands, allowance);
  }

  std::string describe_credentials() const override {
    return !options_.token.empty()                           ? "KPACK_REMOTE_TOKEN"
           : !greeting_.empty() && greeting_[0][0] == "AUTH" ? "the URL"
                                                             : "none";
  }

  bool has_leases() const override { return true; }

  bool lease(const std::string& name, uint32_t milliseconds, Allowance& allowance) override {
    const Command command = milliseconds > 0 ? Command{"SET", key_of(name), "", "NX", "PX", cat(milliseconds)}
                                             : Command{"GET", key_of(name)};
    return (run({command}, allowance)[0]->type == REDIS_REPLY_NIL) == (milliseconds == 0);
  }

  void renew(const std::string& name, uint32_t milliseconds, Allowance& allowance) override {
    run({{"PEXPIRE", key_of(name), cat(milliseconds)}}, allowance);
  }

 private:
  /// Only its code is told, such as WRONGPASS or OOM: the rest may quote a command.
  [[noreturn]] static void fail_with_reply(std::string_view text) {
    const std::string code = printable(text.substr(0, text.find(' ')), 20);
    if (code == "NOAUTH" || code == "WRONGPASS" || code == "NOPERM" || text.starts_with("ERR invalid password") ||
        text.starts_with("ERR AUTH"))
      fail_with(KPK_REMOTE_DENIED, "it denied access with ", code,
                "; see KPACK_REMOTE_TOKEN, and the user in KPACK_REMOTE");
    fail_with(KPK_REMOTE_SERVER_ERROR, "it answered ", code,
              code == "MOVED"      ? "; a cluster needs a proxy in front of it"
              : code == "READONLY" ? "; name the primary, or set KPACK_REMOTE_READ_ONLY=1"
                                   : "");
  }

  static std::string key_of(const std::string& name) { return "kpack:v1:" + name; }

  static void check_replies(const std::vector<Reply>& replies) {
    for (const Reply& reply : replies) {
      if (reply->type == REDIS_REPLY_ERROR) fail_with_reply({reply->str, reply->len});
    }
  }

  std::vector<Reply> run(const std::vector<Command>& commands, Allowance& allowance) {
    options_.trust->prepare_for(address_);
    allowance.restart();
    std::vector<Reply> replies;
    std::unique_ptr<RedisConnection> connection = idle_.take();
    try {
      if (connection) replies = connection->exchange(commands, allowance);
    } catch (const Error&) {
      connection.reset();  // Servers close idle connections.
    }
    if (!connection) {
      connection = std::make_unique<RedisConnection>(address_, options_, allowance);
      // It has a round trip of its own. Redis would run the commands behind a failed AUTH or SELECT all the same, as
      // the default user or in database 0.
      check_replies(connection->exchange(greeting_, allowance));
      replies = connection->exchange(commands, allowance);
    }
    check_replies(replies);
    idle_.give_back(std::move(connection));
    return replies;
  }

  const Options options_;
  std::string address_;
  std::vector<Command> greeting_;
  Idle<RedisConnection> idle_;
};

}  // namespace

std::unique_ptr<Store> make_redis_store(const Options& options) { return std::make_unique<RedisStore>(options); }

}  // namespace kpk::remote
