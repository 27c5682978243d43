/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every opcode of a transport at every awkward size, with the data compared. */
#include "end.h"

#define UC .type = IBV_QPT_UC
#define UD .type = IBV_QPT_UD
#define XRC .type = IBV_QPT_XRC_SEND
#define INLINE .max_inline = MAX_INLINE
#define VLAN "::ffff:198.51.100."

typedef struct Variant {
    const char *path;
    Options options;
} Variant;

static const Variant variants[] = {
    { "/any/rc/plain", {} },
    { "/any/rc/large", { .size = 2 * MIB } },
    { "/any/rc/ipv6", { .subnet = IPV6 } },
    { "/any/rc/mtu-256", { .mtu = IBV_MTU_256, .size = 32 * KIB } },
    { "/any/rc/psn-wrap", { .psn = 0xffffe0 } },
    { "/any/rc/scatter", { .sges = MAX_SGES } },
    { "/any/rc/inline", { INLINE } },
    { "/any/rc/inline-scatter", { INLINE, .sges = 5 } },
    { "/any/rc/wr-api", { .wr_api = true } },
    /* rxe's provider loses the length of a list in this interface. */
    { "/qroce/rc/wr-api-scatter", { .wr_api = true, .sges = MAX_SGES } },
    { "/any/rc/wr-api-inline", { .wr_api = true, INLINE } },
    { "/qroce/rc/wr-api-inline-scatter",
      { .wr_api = true, INLINE, .sges = 5 } },
    { "/any/rc/srq", { .srq = true, .sges = 3 } },
    { "/any/uc/plain", { UC } },
    { "/any/uc/ipv6-scatter", { UC, .subnet = IPV6, .sges = 7 } },
    { "/any/uc/srq", { UC, .srq = true } },
    { "/any/uc/inline", { UC, INLINE } },
    { "/any/ud/plain", { UD } },
    { "/any/ud/ipv6", { UD, .subnet = IPV6 } },
    { "/any/ud/scatter", { UD, .sges = MAX_SGES } },
    { "/any/ud/inline", { UD, INLINE } },
    { "/any/ud/wr-api", { UD, .wr_api = true } },
    { "/any/ud/srq", { UD, .srq = true } },
    { "/qroce/xrc/plain", { XRC } },
    { "/qroce/xrc/wr-api-scatter", { XRC, .wr_api = true, .sges = 4 } },
    { "/any/memory/huge", { .memory = MEMORY_HUGE, .size = HUGE_PAGE } },
    { "/any/memory/chosen-iova", { .memory = MEMORY_CHOSEN_IOVA } },
    { "/qroce/memory/dmabuf", { .memory = MEMORY_DMABUF } },
    { "/qroce/memory/device", { .memory = MEMORY_DEVICE, .size = 32 * KIB } },
    { "/qroce/memory/on-demand", { .memory = MEMORY_ON_DEMAND, .sges = 3 } },
    { "/qroce/memory/on-demand-srq",
      { .memory = MEMORY_ON_DEMAND, .srq = true } },
    { "/qroce/memory/on-demand-xrc", { XRC, .memory = MEMORY_ON_DEMAND } },
    { "/qroce/memory/implicit", { .memory = MEMORY_IMPLICIT, .sges = 3 } },
};

/* Datagrams take the first two, and UC all but the last. */
static const enum ibv_wr_opcode opcodes[] = {
    IBV_WR_SEND,       IBV_WR_SEND_WITH_IMM,
    IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
    IBV_WR_RDMA_READ,
};

static size_t count_opcodes(const Options *options)
{
    if (options->type == IBV_QPT_UD) {
        return 2;
    }
    return G_N_ELEMENTS(opcodes) -
           (options->type == IBV_QPT_UC || options->max_inline);
}

static void transfer_all(End *end)
{
    const Options *options = &end->options;
    size_t mtu = 128 << options->mtu;
    size_t limit = options->max_inline         ? options->max_inline :
                   options->type == IBV_QPT_UD ? mtu :
                                                 options->size / 2 + 1;
    const size_t lengths[] = { 0, 1, 62, mtu - 1, mtu + 1, 3 * mtu, limit };

    for (size_t i = 0; i < count_opcodes(options); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(lengths); j++) {
            if (lengths[j] <= limit) {
                g_printerr("opcode %d, %zu bytes\r", opcodes[i], lengths[j]);
                transfer(end, opcodes[i], lengths[j],
                         options->max_inline ? IBV_SEND_INLINE : 0);
            }
        }
    }
}

static void run_variant(const void *row)
{
    transfer_all(end_new(&((const Variant *)row)->options));
}

CASE_TABLE(variants, run_variant)

CASE("/any/rc/vlan", vlan)
{
    /* On one node, the first side to come makes the interface. */
    shell("ip link add link eth0 name vlan7 up type vlan id 7 || true;"
          "ip address replace 198.51.100.%d/24 dev vlan7",
          node_number());
    transfer_all(end_new(OPTIONS(.subnet = VLAN)));
    transfer_all(end_new(OPTIONS(.subnet = VLAN, UD)));
}
