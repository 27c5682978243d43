/* SPDX-License-Identifier: GPL-2.0-or-later OR Linux-OpenIB */
/* The device's counters. Names are mlx5's where the meaning is the same. */
#ifndef QROCE_COUNTERS_H
#define QROCE_COUNTERS_H

/* Add rows at the end only: the position is the register. */
#define QROCE_COUNTERS(X)                              \
	X(TX_PACKETS, tx_packets_phy)                  \
	X(TX_BYTES, tx_bytes_phy)                      \
	X(RX_PACKETS, rx_packets_phy)                  \
	X(RX_BYTES, rx_bytes_phy)                      \
	X(TX_DISCARDS, tx_discards_phy)                \
	X(TX_WAITS, tx_waits)                          \
	X(LINK_DOWNS, link_down_events_phy)            \
	X(TX_ROCE_PACKETS, tx_rdma_packets)            \
	X(TX_ROCE_BYTES, tx_rdma_bytes)                \
	X(RX_ROCE_PACKETS, rx_rdma_packets)            \
	X(RX_ROCE_BYTES, rx_rdma_bytes)                \
	X(RX_MALFORMED, rx_malformed)                  \
	X(RX_ICRC_ERRORS, rx_icrc_encapsulated)        \
	X(RX_NO_QP, rx_no_qp)                          \
	X(RX_WRONG_PEER, rx_wrong_peer)                \
	X(RX_BAD_PKEY, rx_bad_pkey)                    \
	X(RX_BAD_QKEY, rx_bad_qkey)                    \
	X(RX_WRITES, rx_write_requests)                \
	X(RX_READS, rx_read_requests)                  \
	X(RX_ATOMICS, rx_atomic_requests)              \
	X(OUT_OF_BUFFER, out_of_buffer)                \
	X(OUT_OF_SEQUENCE, out_of_sequence)            \
	X(DUPLICATES, duplicate_request)               \
	X(RNR_NAKS, rnr_nak_retry_err)                 \
	X(SEQUENCE_NAKS, packet_seq_err)               \
	X(IMPLIED_NAKS, implied_nak_seq_err)           \
	X(ACK_TIMEOUTS, local_ack_timeout_err)         \
	X(RETRANSMITS, retransmitted_packets)          \
	X(REQ_ERRORS, req_cqe_error)                   \
	X(RESP_ERRORS, resp_cqe_error)                 \
	X(RESP_REFUSALS, resp_refused_requests)        \
	X(PAGE_FAULTS, page_faults)                    \
	X(CQ_OVERRUNS, cq_overruns)                    \
	X(QUEUE_ERRORS, queue_errors)                  \
	X(BAD_DOORBELLS, bad_doorbells)                \
	X(BAD_COMMANDS, bad_commands)                  \
	X(LINK_UPS, link_up_events_phy)                \
	X(RX_UNDERSIZE, rx_undersize_pkts_phy)         \
	X(RX_OVERSIZE, rx_oversize_pkts_phy)           \
	X(ECN_MARKS, np_ecn_marked_roce_packets)       \
	X(CNPS_SENT, np_cnp_sent)                      \
	X(CNPS_HANDLED, rp_cnp_handled)                \
	X(REQ_INVALID, req_remote_invalid_request)     \
	X(REQ_ACCESS, req_remote_access_errors)        \
	X(REQ_OPERATION, req_remote_operation_errors)  \
	X(REQ_RETRIES, req_transport_retries_exceeded) \
	X(REQ_RNR_RETRIES, req_rnr_retries_exceeded)   \
	X(REQ_FLUSHES, req_cqe_flush_error)            \
	X(RESP_LENGTH, resp_local_length_error)        \
	X(RESP_ACCESS, resp_remote_access_errors)      \
	X(RESP_FLUSHES, resp_cqe_flush_error)          \
	X(INJECTED, injected_faults)                   \
	X(STRICT, strict_violations)                   \
	X(RX_DISCARDS, rx_discards_phy)

#define QROCE_COUNTER_ID(id, name) QROCE_COUNTER_##id,

enum qroce_counter {
	QROCE_COUNTERS(QROCE_COUNTER_ID) QROCE_NUM_COUNTERS
};

#endif
