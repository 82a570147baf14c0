//===- Main.c - Start a tool that is in the compiler's library ------------===//

int RPTQ_MAIN(int argc, char **argv);

int main(int argc, char **argv) { return RPTQ_MAIN(argc, argv); }
