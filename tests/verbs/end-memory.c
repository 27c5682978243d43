/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An end's memory of each kind, and the model that it is compared with. */
#include "end.h"

#include <fcntl.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIECE_GAP 5
#define PATTERN_SEEDS 65521
/* High, and at the same offset in its page as the memory. */
#define CHOSEN_IOVA 0xabcdef0123456000ULL

static uint64_t noise[(MAX_PATTERN + PATTERN_SEEDS) / 8 + 1];

/* Once, before the cases fork. A call for each word would slow every start. */
static void __attribute__((constructor)) make_noise(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(noise); i++) {
        noise[i] = (i + 1) * (i + 1) * 0x9e3779b97f4a7c15;
    }
}

const uint8_t *pattern(unsigned seed)
{
    return (const uint8_t *)noise + seed % PATTERN_SEEDS;
}

void *map_memory(size_t size, int flags, int fd)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

    return MUST(memory == MAP_FAILED ? NULL : memory);
}

void reserve_huge_pages(void)
{
    shell("echo 8 >/proc/sys/vm/nr_overcommit_hugepages");
}

static void register_dmabuf(End *end, int access)
{
    struct udmabuf_create create = {
        .memfd = memfd_create("dmabuf", MFD_ALLOW_SEALING),
        .size = end->options.size + PAGE,
    };
    int dmabuf;

    assert_ok(ftruncate(create.memfd, create.size));
    assert_ok(fcntl(create.memfd, F_ADD_SEALS, F_SEAL_SHRINK));
    dmabuf = ioctl(open("/dev/udmabuf", O_RDWR), UDMABUF_CREATE, &create);
    g_assert_no_errno(dmabuf);

    end->memory = map_memory(create.size, MAP_SHARED, create.memfd);
    end->memory += PAGE;
    end->local.iova = CHOSEN_IOVA;
    end->mr = MUST(ibv_reg_dmabuf_mr(end->pd, PAGE, end->options.size,
                                     CHOSEN_IOVA, dmabuf, access));
}

/* The end's memory is a copy, fetched when it is needed. */
static void register_device_memory(End *end, int access)
{
    struct ibv_alloc_dm_attr attr = { .length = end->options.size };

    end->dm = MUST(ibv_alloc_dm(end->context, &attr));
    end->local.iova = 0;
    end->mr = MUST(ibv_reg_dm_mr(end->pd, end->dm, 0, attr.length,
                                 access | IBV_ACCESS_ZERO_BASED));
}

void end_register(End *end)
{
    const Options *options = &end->options;
    int access = (FULL_ACCESS | options->extra_access) & ~options->mr_denies;
    int flags = MAP_PRIVATE;

    if (options->memory == MEMORY_HUGE) {
        reserve_huge_pages();
        flags |= MAP_HUGETLB;
    }
    end->model = g_malloc0(options->size);
    end->memory = map_memory(options->size, flags, -1);
    end->local.iova = options->memory == MEMORY_CHOSEN_IOVA ?
                          CHOSEN_IOVA :
                          (uintptr_t)end->memory;

    switch (options->memory) {
    case MEMORY_DMABUF:
        register_dmabuf(end, access);
        break;
    case MEMORY_DEVICE:
        register_device_memory(end, access);
        break;
    case MEMORY_IMPLICIT:
        end->mr = MUST(ibv_reg_mr_iova2(end->pd, NULL, SIZE_MAX, 0,
                                        access | IBV_ACCESS_ON_DEMAND));
        break;
    default:
        if (options->memory == MEMORY_ON_DEMAND) {
            access |= IBV_ACCESS_ON_DEMAND;
        }
        end->mr = MUST(ibv_reg_mr_iova2(end->pd, end->memory, options->size,
                                        end->local.iova, access));
    }
    end->local.rkey = end->mr->rkey;
}

int span_sges(const End *end, Span span, struct ibv_sge *sges)
{
    uint32_t count = span.length ? span.pieces ?: 1 : 0;

    for (uint32_t i = 0; i < count; i++) {
        size_t start = span.length * i / count;

        sges[i] = (struct ibv_sge){
            .addr = end->local.iova + span.offset + start + i * PIECE_GAP,
            .length = span.length * (i + 1) / count - start,
            .lkey = end->mr->lkey,
        };
    }
    return count;
}

static void scatter(End *end, uint8_t *to, Span span, const uint8_t *data)
{
    struct ibv_sge sges[MAX_SGES];
    int count = span_sges(end, span, sges);

    for (int i = 0; i < count; data += sges[i++].length) {
        size_t offset = sges[i].addr - end->local.iova;

        g_assert_cmpuint(offset + sges[i].length, <=, end->options.size);
        memcpy(to + offset, data, sges[i].length);
    }
}

void end_expect(End *end, Span span, const void *data)
{
    scatter(end, end->model, span, data);
}

static void fetch_device_memory(End *end)
{
    if (end->dm) {
        assert_ok(
            ibv_memcpy_from_dm(end->memory, end->dm, 0, end->options.size));
    }
}

void end_store(End *end, Span span, const void *data)
{
    fetch_device_memory(end);
    scatter(end, end->memory, span, data);
    if (end->dm) {
        assert_ok(ibv_memcpy_to_dm(end->dm, 0, end->memory, end->options.size));
    }
    end_expect(end, span, data);
}

void assert_memory_at(const char *where, End *end)
{
    const uint64_t *is = (void *)end->memory, *wanted = (void *)end->model;

    fetch_device_memory(end);
    /* By words: an emulated CPU is slower at memcmp()'s vectors. */
    for (size_t i = 0; i < end->options.size / sizeof(*is); i++) {
        if (is[i] != wanted[i]) {
            g_error("%s: offset %zu holds %016lx, not %016lx", where,
                    i * sizeof(*is), is[i], wanted[i]);
        }
    }
}
