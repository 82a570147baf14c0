//===- WeightTest.cpp - Weights through a file and back -------------------===//

#include "rptq/Model/Weight.h"
#include "TemporaryFolder.h"

using namespace mlir;
using namespace mlir::rptq;

using WeightTest = InTemporaryFolder;

TEST_F(WeightTest, SurvivesAFileAtEveryWidth) {
  MLIRContext context;
  context.loadDialect<RPTQDialect>();
  OpBuilder builder(&context);
  for (unsigned bits = 2; bits <= 8; ++bits) {
    auto type = RankedTensorType::get(
        {3, 5}, QuantizedType::get(&context, bits, Scaling::Stored, {2, 3}),
        MatrixOrderAttr::get(&context, OrderAttr::get(&context, {2, 0, 1}),
                             OrderAttr::get(&context, {4, 2, 0, 1, 3})));
    Weight weight = {
        .type = type, .codes = {3, 5}, .scales = {3, 2}, .zeroPoints = {3, 2}};
    for (auto [index, code] : llvm::enumerate(weight.codes.flat()))
      code = index * 37 % (1U << bits);
    for (auto [index, scale] : llvm::enumerate(weight.scales.flat()))
      scale = static_cast<float>(1 + index);
    weight.zeroPoints[1, 1] = 3;

    TensorStore written;
    weight.write("w", written);
    EXPECT_EQ(written.at("w.codes").shape.back(), (5 * bits + 7) / 8);
    ASSERT_EQ(toString(writeSafetensors(folder / "file", written)), "");
    TensorStore store;
    ASSERT_EQ(toString(readSafetensors(folder / "file", store)), "");

    OwningOpRef<ParameterOp> op =
        ParameterOp::create(builder, builder.getUnknownLoc(), type, "w");
    ASSERT_EQ(toString(verifyWeights(*op, store)), "");
    EXPECT_EQ(Weight::read(op->getResult(), store).dequantize().flat(),
              std::move(weight).dequantize().flat());
  }
}

TEST_F(WeightTest, EveryTruncationIsAnError) {
  Path path = folder / "file";
  ASSERT_EQ(toString(writeSafetensors(
                path, {{"w", LazyTensor::of({2, 3}, Matrix(2, 3))}})),
            "");
  for (size_t size = std::filesystem::file_size(path); size-- > 0;) {
    std::filesystem::resize_file(path, size);
    TensorStore store;
    EXPECT_TRUE(StringRef(toString(readSafetensors(path, store)))
                    .contains("truncated"));
  }
}
