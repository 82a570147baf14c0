// Building this file shows that the public headers are C99.

#include "rptq-c/Compiler.h"
#include "rptq-c/Runtime.h"

int32_t sampleGreedilyFromC(const float *logits, int64_t count) {
  rptq_sampler *sampler = 0;
  int32_t token = -1;
  if (rptq_sampler_open(0, 1, 0, &sampler) == 0)
    rptq_sample(sampler, logits, count, &token);
  rptq_sampler_close(sampler);
  return token;
}
