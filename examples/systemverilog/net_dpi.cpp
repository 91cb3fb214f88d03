// Lets SystemVerilog call an exported model that has one input and one output, as arrays of bytes.
#include <cstdlib>

#include "net.h"
#include "svdpi.h"

static_assert(NET_INPUTS == 1 && NET_OUTPUTS == 1, "give model_run an array for each tensor");

// Each handle is an arena, with variables of its own. A failure here is reported by model_run.
extern "C" void *model_open() {
    void *arena = std::aligned_alloc(NET_ARENA_ALIGNMENT, NET_ARENA_BYTES);
    net_init(arena);
    return arena;
}

extern "C" void model_close(void *arena) { std::free(arena); }

// Returns "" on success, and else what went wrong.
extern "C" const char *model_run(void *arena, const svOpenArrayHandle input, const svOpenArrayHandle output) {
    if (size_t(svSize(input, 1)) != net_input_bytes[0] || size_t(svSize(output, 1)) != net_output_bytes[0])
        return "the arrays do not have the sizes that net.h gives";
    const void *inputs[] = {svGetArrayPtr(input)};
    void *outputs[] = {svGetArrayPtr(output)};
    int status = net_run(arena, inputs, outputs);
    return status == NET_OK ? "" : net_message(arena, status);
}
