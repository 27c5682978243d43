/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reading a fault specification. docs/faults.md describes it. */
#include <arpa/inet.h>

#include "injection.h"

#define MAX_LENGTH 4096
#define MAX_TIME 3600e9
#define MIN_RATE 1e4
#define MAX_RATE 1e12

#define WIRE (QROCE_AT_PACKET | QROCE_AT_FRAME)
#define MATCHED                                                 \
    (QROCE_AT_PACKET | QROCE_AT_COMPLETION | QROCE_AT_COMMAND | \
     QROCE_AT_INTERRUPT)
#define ANYWHERE (MATCHED | QROCE_AT_FRAME | QROCE_AT_LINK | QROCE_AT_ONCE)

/* Returns NULL, or what the value should have been. */
typedef const char *Reader(QroceRule *rule, const char *value);

typedef struct Unit {
    const char *name;
    double factor;
} Unit;

/* Reads a number and one of @units, which end with a NULL name. */
static bool read_quantity(const char *text, const Unit *units, double min,
                          double max, double *out)
{
    char *end;
    double number = g_ascii_strtod(text, &end);

    if (end == text) {
        return false;
    }
    while (g_ascii_isspace(*end)) {
        end++;
    }
    for (; units->name; units++) {
        if (!strcmp(end, units->name)) {
            *out = number * units->factor;
            return *out >= min && *out <= max;
        }
    }
    return false;
}

static bool read_number(const char *text, uint64_t min, uint64_t max,
                        uint64_t *out)
{
    bool hex = g_str_has_prefix(text, "0x");

    return g_ascii_string_to_unsigned(hex ? text + 2 : text, hex ? 16 : 10, min,
                                      max, out, NULL);
}

static const char *read_chance(QroceRule *rule, const char *value)
{
    static const Unit units[] = { { "", 1 }, { "%", 0.01 }, { NULL, 0 } };

    return read_quantity(value, units, 0, 1, &rule->chance) ?
               NULL :
               "a probability from 0 to 1, or a percentage";
}

static const char *read_time(const char *value, uint64_t *nanoseconds)
{
    static const Unit units[] = {
        { "us", 1e3 },
        { "ms", 1e6 },
        { "s", 1e9 },
        { NULL, 0 },
    };
    double time;

    if (!read_quantity(value, units, 0, MAX_TIME, &time)) {
        return "a time of up to an hour, in us, ms or s";
    }
    *nanoseconds = (uint64_t)time;
    return NULL;
}

static const char *read_duration(QroceRule *rule, const char *value)
{
    return read_time(value, &rule->value);
}

static const char *read_after(QroceRule *rule, const char *value)
{
    return read_time(value, &rule->after);
}

static const char *read_rate(QroceRule *rule, const char *value)
{
    static const Unit units[] = {
        { "kbit", 1e3 },
        { "mbit", 1e6 },
        { "gbit", 1e9 },
        { NULL, 0 },
    };
    double rate;

    if (!read_quantity(value, units, MIN_RATE, MAX_RATE, &rate)) {
        return "a rate from 10kbit to 1000gbit";
    }
    rule->value = (uint64_t)rate;
    return NULL;
}

static const char *read_status(QroceRule *rule, const char *value)
{
    bool number = read_number(value, 1, UINT8_MAX, &rule->value);
    const char *name = g_str_has_prefix(value, "ibv_wc_") ? value + 7 : value;

    for (unsigned status = 1; status <= QROCE_WC_RNR_RETRY_EXC; status++) {
        if (qroce_status_name(status) &&
            (number ? status == rule->value :
                      !g_ascii_strcasecmp(name, qroce_status_name(status)))) {
            rule->value = status;
            return NULL;
        }
    }
    return "an error status, such as 10 or rem_access_err";
}

static const char *read_qp(QroceRule *rule, const char *value)
{
    return read_number(value, 1, QROCE_24_BITS, &rule->qpn) ? NULL :
                                                              "a QP number";
}

static const char *read_seed(QroceRule *rule, const char *value)
{
    return read_number(value, 0, UINT32_MAX, &rule->seed) ? NULL :
                                                            "a 32-bit number";
}

static const char *read_nth(QroceRule *rule, const char *value)
{
    return read_number(value, 1, UINT32_MAX, &rule->nth) ? NULL :
                                                           "a number from 1";
}

static const char *read_count(QroceRule *rule, const char *value)
{
    if (!strcmp(value, "all")) {
        rule->count = UINT64_MAX;
        return NULL;
    }
    return read_number(value, 1, UINT32_MAX, &rule->count) ?
               NULL :
               "a number from 1, or all";
}

static const char *read_direction(QroceRule *rule, const char *value)
{
    static const char *const names[] = {
        [QROCE_TX] = "tx",
        [QROCE_RX] = "rx",
        [QROCE_TX | QROCE_RX] = "both",
    };

    for (unsigned i = 1; i < G_N_ELEMENTS(names); i++) {
        if (!strcmp(value, names[i])) {
            rule->directions = i;
            return NULL;
        }
    }
    return "tx, rx or both";
}

static const char *read_peer(QroceRule *rule, const char *value)
{
    g_autofree char *gid =
        g_strconcat(strchr(value, ':') ? "" : "::ffff:", value, NULL);

    rule->has_peer = inet_pton(AF_INET6, gid, rule->peer) == 1;
    return rule->has_peer ? NULL : "an IP address";
}

bool qroce_opcode_matches(const char *pattern, const char *name)
{
    size_t length = strlen(pattern);

    return name && !g_ascii_strncasecmp(pattern, name, length) &&
           (!name[length] || name[length] == '_');
}

static const char *opcode_name(QroceSite site, unsigned code)
{
    switch (site) {
    case QROCE_AT_PACKET:
        return code < QROCE_OPCODES ? qroce_opcodes[code].name : "CNP";
    case QROCE_AT_COMMAND:
        return qroce_command_name(code);
    default:
        return qroce_completion_name(code);
    }
}

static const char *read_opcode(QroceRule *rule, const char *value)
{
    rule->opcode = g_strdelimit(g_strdup(value), "-", '_');
    for (unsigned code = 0; code <= UINT8_MAX; code++) {
        if (qroce_opcode_matches(rule->opcode, opcode_name(rule->site, code))) {
            return NULL;
        }
    }
    return rule->site == QROCE_AT_COMMAND ?
               "the name of a command, such as create_qp" :
               "the name of an opcode, such as send or write";
}

static const struct {
    const char *name;
    QroceSite site;
    /* A probability may be left out; any other value may not. */
    Reader *read;
} actions[QROCE_ACTIONS] = {
    [QROCE_DROP] = { "drop", QROCE_AT_PACKET, read_chance },
    [QROCE_CORRUPT] = { "corrupt", QROCE_AT_PACKET, read_chance },
    [QROCE_DUPLICATE] = { "duplicate", QROCE_AT_PACKET, read_chance },
    [QROCE_REORDER] = { "reorder", QROCE_AT_PACKET, read_chance },
    [QROCE_MARK] = { "ecn", QROCE_AT_PACKET, read_chance },
    [QROCE_DELAY] = { "delay", QROCE_AT_PACKET, read_duration },
    [QROCE_PARTITION] = { "partition", QROCE_AT_FRAME, NULL },
    [QROCE_LIMIT_RATE] = { "rate", QROCE_AT_LINK, read_rate },
    [QROCE_SET_STATUS] = { "status", QROCE_AT_COMPLETION, read_status },
    [QROCE_OVERRUN_CQ] = { "cq-overrun", QROCE_AT_COMPLETION, read_chance },
    [QROCE_FAIL_COMMAND] = { "command-fail", QROCE_AT_COMMAND, read_chance },
    [QROCE_HANG_COMMAND] = { "command-hang", QROCE_AT_COMMAND, read_chance },
    [QROCE_LOSE_INTERRUPT] = { "lose-interrupt", QROCE_AT_INTERRUPT,
                               read_chance },
    [QROCE_FLAP_LINK] = { "link-flap", QROCE_AT_ONCE, read_duration },
    [QROCE_FAIL_QP] = { "qp-error", QROCE_AT_ONCE, NULL },
    [QROCE_STOP_DEVICE] = { "fatal", QROCE_AT_ONCE, NULL },
};

static const struct {
    const char *name;
    unsigned sites;
    Reader *read;
} selectors[] = {
    { "chance", MATCHED, read_chance },
    { "seed", MATCHED, read_seed },
    { "nth", MATCHED, read_nth },
    { "count", MATCHED, read_count },
    { "opcode", MATCHED & ~QROCE_AT_INTERRUPT, read_opcode },
    { "qp", QROCE_AT_PACKET | QROCE_AT_COMPLETION, read_qp },
    { "dir", WIRE, read_direction },
    { "peer", WIRE, read_peer },
    { "after", ANYWHERE, read_after },
};

#define refuse(error, ...)                                        \
    (g_set_error(error, G_OPTION_ERROR, G_OPTION_ERROR_BAD_VALUE, \
                 __VA_ARGS__),                                    \
     false)

/* A word of the form name or name=value. */
typedef struct Word {
    const char *name;
    const char *value;
} Word;

static Word split_word(char *text)
{
    char *equals = strchr(text, '=');

    if (equals) {
        *equals = '\0';
    }
    return (Word){ g_strstrip(text), equals ? g_strstrip(equals + 1) : NULL };
}

static bool read_value(QroceRule *rule, Word word, Reader *read, GError **error)
{
    const char *wanted = read(rule, word.value ? word.value : "");

    if (wanted && word.value) {
        return refuse(error, "'%s=%s' needs %s", word.name, word.value, wanted);
    }
    return !wanted || refuse(error, "'%s' needs %s", word.name, wanted);
}

static QroceAction find_action(const char *name)
{
    QroceAction action = 0;

    while (action < QROCE_ACTIONS && strcmp(name, actions[action].name) != 0) {
        action++;
    }
    return action;
}

static bool read_action(QroceRule *rule, Word word, GError **error)
{
    Reader *read = actions[rule->action].read;

    rule->site = actions[rule->action].site;
    rule->directions =
        rule->site == QROCE_AT_FRAME ? QROCE_TX | QROCE_RX : QROCE_TX;
    if (!read && word.value) {
        return refuse(error, "'%s' takes no value", word.name);
    }
    return !read || (read == read_chance && !word.value) ||
           read_value(rule, word, read, error);
}

static size_t find_selector(const char *name)
{
    size_t i = 0;

    while (i < G_N_ELEMENTS(selectors) &&
           strcmp(name, selectors[i].name) != 0) {
        i++;
    }
    return i;
}

static bool read_selector(QroceRule *rule, size_t i, Word word, GError **error)
{
    if (selectors[i].sites & rule->site ||
        (selectors[i].read == read_qp && rule->action == QROCE_FAIL_QP)) {
        return read_value(rule, word, selectors[i].read, error);
    }
    return refuse(error, "'%s' does not go with '%s'", word.name,
                  actions[rule->action].name);
}

/* Reads the fault, or puts the word in its place among @chosen. */
static bool sort_word(QroceRule *rule, Word word, Word *chosen, GError **error)
{
    QroceAction action = find_action(word.name);
    size_t selector = find_selector(word.name);

    if (action != QROCE_ACTIONS) {
        if (rule->site) {
            return refuse(error, "'%s' is a second fault; put ';' before it",
                          word.name);
        }
        rule->action = action;
        return read_action(rule, word, error);
    }
    if (selector != G_N_ELEMENTS(selectors)) {
        if (chosen[selector].name) {
            return refuse(error, "'%s' is given twice", word.name);
        }
        chosen[selector] = word;
        return true;
    }
    if (!word.name[0]) {
        return !word.value || refuse(error, "'=%s' lacks a name", word.value);
    }
    return refuse(error,
                  rule->site ? "'%s' is not a selector, such as seed or nth" :
                               "'%s' is not a fault, such as drop or delay",
                  word.name);
}

static bool read_rule(QroceRule *rule, GError **error)
{
    g_auto(GStrv) texts = g_strsplit(rule->text, ",", -1);
    Word chosen[G_N_ELEMENTS(selectors)] = { 0 };

    for (char **text = texts; *text; text++) {
        if (!sort_word(rule, split_word(*text), chosen, error)) {
            return false;
        }
    }
    if (!rule->site) {
        return refuse(error, "'%s' names no fault, such as drop or delay",
                      rule->text);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(chosen); i++) {
        if (chosen[i].name && !read_selector(rule, i, chosen[i], error)) {
            return false;
        }
    }
    /* A fault of the device happens once, unless it is left to chance. */
    if (!rule->count) {
        bool lasts = rule->site & (WIRE | QROCE_AT_LINK) || rule->chance < 1;

        rule->count = lasts && !rule->nth ? UINT64_MAX : 1;
    }
    rule->random = g_rand_new_with_seed(rule->seed);
    return true;
}

static void free_rule(void *data)
{
    QroceRule *rule = data;

    g_clear_pointer(&rule->random, g_rand_free);
    g_free(rule->opcode);
    g_free(rule->text);
    g_free(rule);
}

GPtrArray *qroce_rules_parse(const char *spec, GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func(free_rule);
    g_autofree char *valid = NULL;
    g_autofree char *lower = NULL;
    g_auto(GStrv) texts = NULL;

    if (strlen(spec) > MAX_LENGTH) {
        (void)refuse(error, "the faults are longer than %d bytes", MAX_LENGTH);
        return NULL;
    }
    valid = g_utf8_make_valid(spec, -1);
    lower = g_strdelimit(g_ascii_strdown(valid, -1), "\t\v\f\r", ' ');
    texts = g_strsplit_set(lower, ";\n", -1);
    for (char **text = texts; *text; text++) {
        QroceRule *rule;

        if (!g_strstrip(*text)[0] || !strcmp(*text, "none")) {
            continue;
        }
        if (rules->len == QROCE_MAX_RULES) {
            (void)refuse(error, "there are more than %d faults",
                         QROCE_MAX_RULES);
            return NULL;
        }
        rule = g_new0(QroceRule, 1);
        rule->text = g_strdup(*text);
        rule->chance = 1;
        rule->seed = rules->len;
        g_ptr_array_add(rules, rule);
        if (!read_rule(rule, error)) {
            return NULL;
        }
    }
    return g_steal_pointer(&rules);
}

bool qroce_faults_check(const char *spec, GError **error)
{
    g_autoptr(GPtrArray) rules = qroce_rules_parse(spec, error);

    return rules;
}
