#include "text/schema/string_formats.h"

#include "base/arith.h"
#include "text/grammar/pattern.h"

#define HEX "[0-9a-fA-F]"

// From the year 1, with February's 29th in leap years only.
#define BY_FOUR "(0[48]|[2468][048]|[13579][26])"
#define DATE \
    "((?!0000)\\d{4}-((0[13578]|1[02])-(0[1-9]|[12]\\d|3[01])|(0[469]|11)-(0[1-9]|[12]\\d|30)|02-(0[1-9]|1\\d|2[0-8])" \
    ")" \
    "|(\\d\\d" BY_FOUR "|" BY_FOUR "00)-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" MINUTE ")"
#define AMOUNT "\\d{1,6}"
#define HOURS "T(" AMOUNT "H(" AMOUNT "M(" AMOUNT "S)?)?|" AMOUNT "M(" AMOUNT "S)?|" AMOUNT "S)"
#define DAYS "(" AMOUNT "Y(" AMOUNT "M(" AMOUNT "D)?)?|" AMOUNT "M(" AMOUNT "D)?|" AMOUNT "D)"

// Short enough that a whole name keeps within 253 characters. Two dashes together would be read as Punycode.
#define LABEL "(?![a-zA-Z0-9-]{41})[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
#define DOMAIN_NAME "(" LABEL "\\.){1,3}[a-zA-Z]{2,16}"
#define HOST_NAME "(" LABEL "\\.){0,4}" LABEL
#define EMAIL "[a-zA-Z0-9_%+-]+(\\.[a-zA-Z0-9_%+-]+)*@" DOMAIN_NAME

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define BEFORE_GAP(count) "(" GROUP ":){" #count "}:"
#define IPV6 \
    "(" GROUP ":){7}" GROUP "|::" GROUPS(6) "|" BEFORE_GAP(1) GROUPS(5) "|" BEFORE_GAP(2) GROUPS(4) "|" BEFORE_GAP(3) \
        GROUPS(3) "|" BEFORE_GAP(4) GROUPS(2) "|" BEFORE_GAP(5) GROUPS(1) "|" BEFORE_GAP(6) \
            GROUPS(0) "|" BEFORE_GAP(7)

#define SEGMENT_CHARACTER "([a-zA-Z0-9._~!$&'()*+,;=@-]|%" HEX HEX ")"
#define PATH "(/(" SEGMENT_CHARACTER "|:)*)*"
#define QUERY "(\\?(" SEGMENT_CHARACTER "|[:/?])*)?(#(" SEGMENT_CHARACTER "|[:/?])*)?"
#define SERVER "(([a-zA-Z0-9]+([.-][a-zA-Z0-9]+)*[.-])?[a-zA-Z][a-zA-Z0-9]*|" IPV4 ")(:([1-9]\\d{0,3}|[1-5]\\d{4}))?"
#define URI \
    "([a-z][a-z0-9+.-]{0,15}://" SERVER "|file://(?=/)|(mailto|urn|tel|data):(" SEGMENT_CHARACTER "|:)+)" PATH QUERY
#define URI_REFERENCE URI "|(?!//)" SEGMENT_CHARACTER "*" PATH QUERY
#define POINTER "(/([^~/]|~[01])*)*"
// With no group inside another, and only the usual ranges.
#define ESCAPE "\\\\[dDsSwWnt^$.*+?()[\\]{}|/\\\\]"
#define ATOM "([^$^*+?()[\\]{}|\\\\]|" ESCAPE "|\\[\\^?(a-z|A-Z|0-9|a-f|A-F|[\\w .:@/+]|" ESCAPE ")+-?\\])"
#define REPEATED(atom) "(" atom "([*+?]\\??|\\{\\d{1,2},?\\}|\\{[01],[1-9]\\d?\\})?|[$^|])*"
#define REGEX REPEATED("(" ATOM "|\\((\\?:)?" REPEATED(ATOM) "\\))")
#define UUID(version, variant) HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

static const struct {
    const char *name, *pattern;
} formats[] = {
    {"date", DATE},
    {"time", TIME},
    {"date-time", DATE "T" TIME},
    {"duration", "P(" DAYS "(" HOURS ")?|" HOURS "|" AMOUNT "W)"},
    {"email", EMAIL},
    {"idn-email", EMAIL},
    {"hostname", HOST_NAME},
    {"idn-hostname", HOST_NAME},
    {"ipv4", IPV4},
    {"ipv6", IPV6},
    {"uri", URI},
    {"url", URI},
    {"iri", URI},
    {"uri-reference", URI_REFERENCE},
    {"iri-reference", URI_REFERENCE},
    {"uri-template", "([a-zA-Z0-9._~!$&()*+,;=@:/?#-]|%" HEX HEX "|\\{[+#./;?&]?\\w+(,\\w+)*\\})*"},
    {"json-pointer", POINTER},
    {"relative-json-pointer", "(0|[1-9]{1,5}0?)(#|" POINTER ")"},
    {"regex", REGEX},
    {"uuid", UUID(HEX, HEX)},
    {"uuid1", UUID("1", "[89abAB]")},
    {"uuid3", UUID("3", "[89abAB]")},
    {"uuid4", UUID("4", "[89abAB]")},
    {"uuid5", UUID("5", "[89abAB]")},
};

nib_language *nib_string_format(nib_compiler *c, nib_chars name) {
    for (size_t i = 0; i < NIB_COUNT(formats); i++) {
        if (!nib_chars_are(name, formats[i].name))
            continue;
        nib_interned *known = NIB_INTERN(c, NIB_TAG_STRING_FORMAT, i);
        if (!known->note)
            known->note = nib_pattern_whole(c, nib_chars_of(formats[i].pattern));
        return known->note;
    }
    return NULL;
}
