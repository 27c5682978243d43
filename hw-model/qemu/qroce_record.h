/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Files of what a device did: its frames as pcapng, and its steps in the JSON
 * Trace Event format. Nothing is buffered, so a file is complete however QEMU
 * ends. Times are the host's, so that several devices' files can be merged.
 */
#ifndef HW_NET_QROCE_RECORD_H
#define HW_NET_QROCE_RECORD_H

#include "qroce_engine.h"

typedef struct QroceRecord {
    /* NULL while nothing is recorded. */
    char *path;
    int fd;
} QroceRecord;

/* An empty @path only closes the file. A failure leaves the old one open. */
bool qroce_record_frames_to(QroceRecord *r, const char *path, Error **errp);
bool qroce_record_steps_to(QroceRecord *r, const char *path, Error **errp);
void qroce_record_close(QroceRecord *r);

/* If the file cannot be written, these warn and close it. */
void qroce_record_frame(QroceRecord *r, const uint8_t *data, size_t len,
                        bool sent, const char *note);
void qroce_record_step(QroceRecord *r, const QroceTrace *step);

#endif
