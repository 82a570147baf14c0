// Continues a list of token ids with the likeliest ones: embed OUT ID...

#include <rptq-c/Runtime.h>

#include <stdio.h>
#include <stdlib.h>

constexpr int kMostIds = 1024;
constexpr int kNewTokens = 16;

static int printContinuation(rptq_batch *batch, const int32_t *ids, int count) {
  rptq_job job = {.prompt = ids,
                  .prompt_length = count,
                  .max_tokens = kNewTokens,
                  .top_p = 1};
  if (rptq_batch_add(batch, &job))
    return 1;
  while (true) {
    const rptq_event *events = nullptr;
    int64_t eventCount = 0;
    if (rptq_batch_run(batch, /*seconds=*/0, &events, &eventCount))
      return 1;
    for (int64_t i = 0; i < eventCount; ++i) {
      if (events[i].kind != RPTQ_NEW_TOKEN) {
        putchar('\n');
        return 0;
      }
      printf("%d ", events[i].token);
    }
  }
}

int main(int argc, char **argv) {
  int count = argc - 2;
  if (count < 1 || count > kMostIds) {
    fputs("usage: embed OUT ID...\n", stderr);
    return 2;
  }
  int32_t ids[kMostIds];
  for (int i = 0; i < count; ++i)
    ids[i] = (int32_t)strtol(argv[i + 2], nullptr, 10);

  rptq_model *model = nullptr;
  rptq_batch *batch = nullptr;
  bool failed = rptq_model_open(argv[1], /*threads=*/0, &model) ||
                rptq_batch_open(model, /*most_running=*/1, &batch) ||
                printContinuation(batch, ids, count);
  if (failed) {
    fputs(rptq_last_error(), stderr);
    fputc('\n', stderr);
  }
  rptq_batch_close(batch);
  rptq_model_close(model);
  return failed;
}
