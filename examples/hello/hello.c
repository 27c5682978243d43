/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A small verbs program. `hello` echoes one client's messages; `hello HOST`
 * sends it some over an RC connection, and checks what comes back.
 */
#include <err.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <string.h>

#define PORT "7471"
#define ROUNDS 200
#define SIZE 10000

static struct {
    char out[SIZE];
    char in[SIZE];
} memory;

static void check(int failed, const char *what)
{
    if (failed) {
        err(1, "%s", what);
    }
}

static void await(int (*get)(struct rdma_cm_id *, struct ibv_wc *),
                  struct rdma_cm_id *id)
{
    struct ibv_wc wc;

    check(get(id, &wc) != 1, "waiting for a completion");
    if (wc.status != IBV_WC_SUCCESS) {
        errx(1, "%s", ibv_wc_status_str(wc.status));
    }
}

static void expect_message(struct rdma_cm_id *id, struct ibv_mr *mr)
{
    check(rdma_post_recv(id, NULL, memory.in, SIZE, mr), "posting a receive");
}

static void send_message(struct rdma_cm_id *id, struct ibv_mr *mr)
{
    check(rdma_post_send(id, NULL, memory.out, SIZE, mr, IBV_SEND_SIGNALED),
          "posting a send");
    await(rdma_get_send_comp, id);
}

static struct rdma_cm_id *open_end(const char *server)
{
    struct rdma_addrinfo hints = { .ai_port_space = RDMA_PS_TCP }, *address;
    struct ibv_qp_init_attr queues = { .cap = { 1, 2, 1, 1 } };
    struct rdma_cm_id *id, *client;

    hints.ai_flags = server ? 0 : RAI_PASSIVE;
    check(rdma_getaddrinfo(server ? server : "0.0.0.0", PORT, &hints, &address),
          "finding the address");
    check(rdma_create_ep(&id, address, NULL, &queues), "making a QP");
    rdma_freeaddrinfo(address);
    if (server) {
        return id;
    }
    check(rdma_listen(id, 1), "listening");
    check(rdma_get_request(id, &client), "waiting for a client");
    return client;
}

static void serve(struct rdma_cm_id *id, struct ibv_mr *mr)
{
    expect_message(id, mr);
    check(rdma_accept(id, NULL), "accepting");
    for (int round = 0; round < ROUNDS; round++) {
        await(rdma_get_recv_comp, id);
        memcpy(memory.out, memory.in, SIZE);
        expect_message(id, mr);
        send_message(id, mr);
    }
    check(rdma_disconnect(id), "disconnecting");
}

static void ask(struct rdma_cm_id *id, struct ibv_mr *mr)
{
    struct rdma_cm_event *disconnection;

    check(rdma_connect(id, NULL), "connecting");
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < SIZE; i++) {
            memory.out[i] = (char)(round + i % 251);
        }
        expect_message(id, mr);
        send_message(id, mr);
        await(rdma_get_recv_comp, id);
        if (memcmp(memory.in, memory.out, SIZE)) {
            errx(1, "message %d came back changed", round);
        }
    }
    /* To leave earlier would strand a server whose last ACK was lost. */
    check(rdma_get_cm_event(id->channel, &disconnection), "waiting");
    printf("%d messages came back whole\n", ROUNDS);
}

int main(int argc, char **argv)
{
    const char *server = argc > 1 ? argv[1] : NULL;
    struct rdma_cm_id *id = open_end(server);
    struct ibv_mr *mr = rdma_reg_msgs(id, &memory, sizeof(memory));

    check(!mr, "registering memory");
    (server ? ask : serve)(id, mr);
    return 0;
}
