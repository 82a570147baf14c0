//===- Jit.cpp - NVVM-level IR as host code -------------------------------===//

#include "Jit.h"

#include "Instruction.h"
#include "Memory.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace emulator;
using namespace llvm;

template <typename T>
static T unwrap(Expected<T> value) {
  if (!value)
    throw std::runtime_error(toString(value.takeError()));
  return std::move(*value);
}

static Opcode getOpcode(StringRef intrinsic) {
  static const StringMap<Opcode> opcodes = {
      {"read.ptx.sreg.tid.x", Opcode::ThreadX},
      {"read.ptx.sreg.ctaid.x", Opcode::BlockX},
      {"read.ptx.sreg.ctaid.y", Opcode::BlockY},
      {"membar.gl", Opcode::Fence},
      {"cp.async.ca.shared.global.4", Opcode::Copy4},
      {"cp.async.cg.shared.global.16", Opcode::Copy16},
      {"cp.async.commit.group", Opcode::CommitCopies},
      {"cp.async.wait.group", Opcode::AwaitCopies},
      {"barrier.cta.sync.aligned.all", Opcode::Barrier},
      {"bar.warp.sync", Opcode::SyncWarp},
      {"shfl.sync.bfly.f32", Opcode::ShuffleXor},
      {"ldmatrix.sync.aligned.m8n8.x4.b16.p3", Opcode::LoadMatrices},
      {"mma.m16n8k32.row.col.u8.s8", Opcode::MultiplyUnsignedBySigned},
      {"mma.m16n8k32.row.col.s8.u8", Opcode::MultiplySignedByUnsigned}};
  auto found = opcodes.find(intrinsic.substr(StringRef("llvm.nvvm.").size()));
  if (found == opcodes.end())
    throw std::runtime_error((intrinsic + " is not emulated").str());
  return found->second;
}

namespace {
class Rewriter {
public:
  explicit Rewriter(Function &kernel)
      : b(&kernel.getEntryBlock().front()),
        registers(b.CreateAlloca(b.getInt64Ty(),
                                 b.getInt32(std::tuple_size_v<Registers>))) {}

  void rewrite(Instruction &instruction) {
    b.SetInsertPoint(&instruction);
    ++site;
    if (auto *load = dyn_cast<LoadInst>(&instruction))
      announce(load->getPointerOperand(), load->getType(), load->getAlign(),
               false);
    else if (auto *store = dyn_cast<StoreInst>(&instruction))
      announce(store->getPointerOperand(), store->getValueOperand()->getType(),
               store->getAlign(), true);
    else if (auto *atomic = dyn_cast<AtomicRMWInst>(&instruction))
      announce(atomic->getPointerOperand(), atomic->getType(),
               atomic->getAlign(), true);
    else if (auto *call = dyn_cast<CallInst>(&instruction))
      rewriteCall(*call);
  }

private:
  void callHost(auto *function, ArrayRef<Value *> arguments) {
    auto types = map_to_vector(arguments, std::mem_fn(&Value::getType));
    b.CreateCall(
        FunctionType::get(b.getVoidTy(), types, false),
        b.CreateIntToPtr(b.getInt64(reinterpret_cast<uintptr_t>(function)),
                         b.getPtrTy()),
        arguments);
  }

  void announce(Value *pointer, Type *type, Align alignment, bool isWrite) {
    TypeSize bytes = b.GetInsertBlock()->getDataLayout().getTypeStoreSize(type);
    callHost(emulator::access,
             {b.CreatePtrToInt(pointer, b.getInt64Ty()), b.getInt32(bytes),
              b.getInt32(alignment.value()), b.getInt32(site),
              b.getInt32(isWrite)});
  }

  Value *getRegister(unsigned index) {
    return b.CreateConstGEP1_32(b.getInt64Ty(), registers, index);
  }

  void rewriteCall(CallInst &call) {
    Function *callee = call.getCalledFunction();
    if (!callee || !callee->getName().starts_with("llvm.nvvm.")) {
      if (!callee || !callee->isIntrinsic() ||
          !call.onlyAccessesInaccessibleMemory())
        throw std::runtime_error(
            "a call that may touch memory is not emulated");
      return;
    }
    for (auto [index, argument] : enumerate(call.args())) {
      Type *bits =
          argument->getType()->isPointerTy() ? b.getInt64Ty() : b.getInt32Ty();
      b.CreateStore(b.CreateZExt(b.CreateBitOrPointerCast(argument, bits),
                                 b.getInt64Ty()),
                    getRegister(index));
    }
    callHost(execute,
             {b.getInt32(static_cast<uint32_t>(getOpcode(callee->getName()))),
              b.getInt32(site), registers});
    if (auto *type = dyn_cast<StructType>(call.getType())) {
      Value *result = PoisonValue::get(type);
      for (auto [index, element] : enumerate(type->elements()))
        result = b.CreateInsertValue(
            result, b.CreateLoad(element, getRegister(index)), index);
      call.replaceAllUsesWith(result);
    } else if (!call.getType()->isVoidTy()) {
      call.replaceAllUsesWith(b.CreateLoad(call.getType(), getRegister(0)));
    }
    call.eraseFromParent();
  }

  IRBuilder<> b;
  Value *registers;
  uint32_t site = 0;
};
} // namespace

/// Adds an `EntryFn` that calls `kernel`.
static void addEntry(Function &kernel, const Twine &name) {
  IRBuilder<> b(kernel.getContext());
  Function *entry =
      Function::Create(FunctionType::get(b.getVoidTy(), b.getPtrTy(), false),
                       Function::ExternalLinkage, name, kernel.getParent());
  b.SetInsertPoint(BasicBlock::Create(kernel.getContext(), "", entry));
  SmallVector<Value *> arguments;
  for (Argument &argument : kernel.args())
    arguments.push_back(
        b.CreateLoad(argument.getType(),
                     b.CreateConstGEP1_32(b.getInt64Ty(), entry->getArg(0),
                                          argument.getArgNo())));
  b.CreateCall(&kernel, arguments);
  b.CreateRetVoid();
}

struct Jit::State {
  Function &getKernel(const std::string &name) const {
    Function *kernel = module->getFunction(name);
    if (!kernel || kernel->getCallingConv() != CallingConv::PTX_Kernel)
      throw std::runtime_error("there is no kernel " + name);
    return *kernel;
  }

  orc::ThreadSafeContext context;
  std::unique_ptr<Module> module;
  std::unique_ptr<orc::LLJIT> engine;
};

Jit::Jit(const std::string &path) : state(std::make_unique<State>()) {
  auto context = std::make_unique<LLVMContext>();
  SMDiagnostic error;
  state->module = parseIRFile(path, error, *context);
  state->context = orc::ThreadSafeContext(std::move(context));
  if (!state->module)
    throw std::runtime_error(path + ": " + error.getMessage().str());

  for (const GlobalVariable &shared : state->module->globals())
    if (!shared.isDeclaration() || shared.getAddressSpace() != 3 ||
        shared.getAlign().valueOrOne() < 16)
      throw std::runtime_error(
          "a variable is not aligned, dynamic shared memory");

  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  orc::JITTargetMachineBuilder machine =
      unwrap(orc::JITTargetMachineBuilder::detectHost());
  machine.setCodeGenOptLevel(CodeGenOptLevel::None);
  state->engine =
      unwrap(orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create());
}

Jit::~Jit() = default;

Jit::Signature Jit::getSignature(const std::string &name) const {
  Function &kernel = state->getKernel(name);
  unsigned threads = 1024;
  kernel.getFnAttribute("nvvm.maxntid")
      .getValueAsString()
      .consumeInteger(10, threads);
  return {kernel.arg_size(), threads};
}

EntryFn *Jit::compile(const std::string &name) {
  ValueToValueMapTy mapping;
  Function *original = &state->getKernel(name);
  std::unique_ptr<Module> module =
      CloneModule(*state->module, mapping,
                  [&](const GlobalValue *value) { return value == original; });
  Function &kernel = *module->getFunction(name);
  kernel.setCallingConv(CallingConv::C);
  kernel.setAttributes({});

  // The only variable of a kernel is its dynamic shared memory.
  for (GlobalVariable &shared : module->globals())
    shared.replaceAllUsesWith(ConstantExpr::getIntToPtr(
        ConstantInt::get(Type::getInt64Ty(module->getContext()),
                         reinterpret_cast<uintptr_t>(getSharedMemory().data())),
        shared.getType()));
  auto originals = to_vector(make_pointer_range(instructions(kernel)));
  Rewriter rewriter(kernel);
  for (Instruction *instruction : originals)
    rewriter.rewrite(*instruction);
  addEntry(kernel, name + "_entry");

  module->setTargetTriple(state->engine->getTargetTriple());
  module->setDataLayout(state->engine->getDataLayout());
  if (Error error =
          state->engine->addIRModule({std::move(module), state->context}))
    throw std::runtime_error(toString(std::move(error)));
  return unwrap(state->engine->lookup(name + "_entry")).toPtr<EntryFn>();
}
