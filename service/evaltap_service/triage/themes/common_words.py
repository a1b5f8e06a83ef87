"""Words that say what went wrong, or with what. In any letter case they are never a name."""

_WORDS = """
a an the this that no not none cannot can could did does is was has too many of to in on for with
and or but it its must should please try again already only never all some
error errors exception warning failure failed fail invalid valid unknown unexpected unsupported
missing required empty null true false duplicate conflict mismatch malformed wrong bad found gone
denied refused rejected declined forbidden unauthorized unauthorised unauthenticated allowed blocked
locked expired exceeded exhausted insufficient unavailable available unreachable unprocessable
timeout timed out aborted reset closed open pending active inactive disabled suspended cancelled
canceled completed confirmed delivered shipped processed full large long low high medium critical
internal external temporary temporarily permanent implemented acceptable
access account address agent amount api argument assistant authentication baggage balance booking
cabin card cart certificate client connection content coupon credit currency customer data database
date deadline delivery discount disk document email entity field file flight format gateway gift
hotel input invoice item key limit memory message method model name network order output page
parameter passenger password payment permission phone plan policy price product query quota rate
record refund reply request requests reservation resource response result room route schema seat
server service session shipment status subscription table ticket time token tool transaction type
user value voucher
add book call called cancel change charge create delete exchange get list lookup modify patch pay
post put read remove return search send transfer update upgrade write
csv dns html http iban id json pdf pii sql ssl ssn tls url xml
"""
COMMON_WORDS = frozenset(_WORDS.split())
