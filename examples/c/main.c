/* Runs an exported model on files of raw bytes.
 *
 *     tosa-jit export model.tosa -o net
 *     cc -I net examples/c/main.c net/net*.o -lm -o run_net
 *     ./run_net INPUT.bin... OUTPUT.bin...
 */
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

static void fail(const char *what, const char *why) {
    fprintf(stderr, "%s: %s\n", what, why);
    exit(1);
}

static void *allocate(size_t bytes) {
    void *data = malloc(bytes ? bytes : 1);
    if (!data) fail("malloc", "out of memory");
    return data;
}

static void *read_tensor(const char *path, size_t bytes) {
    void *data = allocate(bytes);
    FILE *file = fopen(path, "rb");
    if (!file) fail(path, "cannot be opened");
    if (fread(data, 1, bytes, file) != bytes || fgetc(file) != EOF) fail(path, "is not the size of its input");
    fclose(file);
    return data;
}

static void write_tensor(const char *path, const void *data, size_t bytes) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file)) fail(path, "cannot be written");
}

int main(int argc, char **argv) {
    if (argc != 1 + NET_INPUTS + NET_OUTPUTS) {
        fprintf(stderr, "Name a file for each of these:\n");
        for (int k = 0; k < NET_INPUTS; k++) fprintf(stderr, "  input %s %s\n", net_input_names[k], net_input_types[k]);
        for (int k = 0; k < NET_OUTPUTS; k++)
            fprintf(stderr, "  output %s %s\n", net_output_names[k], net_output_types[k]);
        return 2;
    }
    const void *inputs[NET_INPUTS + 1] = {0}; /* one more, since a graph may have none */
    void *outputs[NET_OUTPUTS + 1] = {0};
    for (int k = 0; k < NET_INPUTS; k++) inputs[k] = read_tensor(argv[1 + k], net_input_bytes[k]);
    for (int k = 0; k < NET_OUTPUTS; k++) outputs[k] = allocate(net_output_bytes[k]);

    void *arena = aligned_alloc(NET_ARENA_ALIGNMENT, NET_ARENA_BYTES);
    int status = net_init(arena);
    if (status == NET_OK) status = net_run(arena, inputs, outputs);
    if (status == NET_REQUIRE_WARNING)
        fprintf(stderr, "warning: %s\n", net_message(arena, status));
    else if (status != NET_OK)
        fail("net", net_message(arena, status));

    for (int k = 0; k < NET_OUTPUTS; k++) write_tensor(argv[1 + NET_INPUTS + k], outputs[k], net_output_bytes[k]);
    for (int k = 0; k < NET_INPUTS; k++) free((void *)inputs[k]);
    for (int k = 0; k < NET_OUTPUTS; k++) free(outputs[k]);
    free(arena);
    return 0;
}
