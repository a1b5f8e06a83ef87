"""Patterns for names, addresses and secrets, and for the keys and phrases that announce them.

They find the values that look ordinary, such as a plain word that is a password. Rare values need none.
"""

import re

from evaltap_service.redaction.lexicon import LETTER, UNSPACED

# Keys are matched in lower case and without separators.
NAME_KEY = re.compile(
    r"((first|last|middle|given|family|full|sur|nick|display|customer|passenger|contact|holder|maiden"
    r"|vor|nach|kunden|familien|benutzer|user)na(me|am)|userid|login|pr[eé]nom|apellido|cognome"
    r"|sobrenome|titular|titulaire|inhaber|氏名|名前|姓名|フリガナ|ふりがな|カナ|名義人?|^[姓名])s?$"
)
PERSONS_NAME_KEY = re.compile("(name|nombre|nom|nome|naam)$")
"""A name of a person only beside a key such as `email`."""
ROLE_KEY = re.compile(
    r"(guest|owner|holder|passenger|travell?er|recipient|sender|requester|requestor|assignee|reporter"
    r"|buyer|payer|payee|driver|employee|student|attendee|operator|manager|contact|customer|cliente?"
    r"|kunde|gast|user|caller|patient|member|author|handle|nick|alias"
    r"|(ed|en|sent|paid|made|sold|built)by|^by|bookedfor|assignedto|onbehalfof)s?$"
)
"""A key whose value is a person, unless that is a plain word such as `system`."""
REFERENCE_KEY = re.compile(
    r"((?<!p)ref|reference|pnr|locator|booking|reservation|confirmation|order|ticket|case|claim|policy"
    r"|invoice|tracking|voucher|plate|account)(id|no|nr|num|number|code)?$"
)
"""A key whose value is one customer's, unless that is a plain word such as `open`."""
BIRTH_KEY = re.compile(
    r"dob|birth|bday|^born|^geb$|geb(?:ur|or|oo|dat)|naci|nac$|cumplea|naiss|nasc|^ddn$|生年|誕生|出生|^生$"
)
ADDRESS_KEY = re.compile(
    r"(?<!mail)(?<!ip)(address(line)?\d?|addr|street|zip(code)?|post(al)?code|adresse|anschrift"
    r"|stra(ß|ss)e|plz|direcci[oó]n|domicilio|calle|indirizzo|endere[cç]o|住所|地址)$"
)
TOWN_KEY = re.compile(
    "(city|town|village|hamlet|locality|suburb|ort|dorf|pueblo|stadt|ciudad|localidad|ville|commune|citt[aà]|cidade)$"
)
SECRET_KEY = re.compile(
    r"(pass(word|wd|wort|phrase|code)|kennwort|^pwd?|pwd|secret|apikey|token|^pin|pin(code)?|puk"
    r"|cv[vc]2?|cv2|^csc|^cvn|cardcode|prüfnummer|sicherheitscode|cryptogramme"
    r"|(security|secret)answer|otp|(gate|door|access|alarm|security|entry)code"
    r"|contrase[nñ]a|motdepasse|mdp|senha|パスワード|暗証番号|密码)$"
)
CONTACT_KEY = re.compile(
    r"(e?mail|phone(number)?|mobile|ssn|iban|lastfour|last4|taxid|passport"
    r"|(account|card|routing|passport|licen[sc]e|customer|client|member|patient)(id|number|no))$"
)
AGENTS_KEY = re.compile(
    r"(model|version|release|commit|sku|(product|item|article)(id|code|number)s?"
    r"|flight(number|no)?|errorcode|currency)$"
)
QUANTITY_KEY = re.compile(
    r"^sum$|price|amount|total|balance|cost|fee|limit|count$|quantity|points|miles|tokens|bytes|size|ms$"
    r"|seconds|preis|betrag|summe|saldo|precio|importe|monto|prix|montant|solde|yen|eur|usd|金額|料金|残高"
)

PROPER = rf"(?:(?![a-zß-ÿа-я]){LETTER}{LETTER}*(?:[-'\u2019]{LETTER}+)*)"
PARTICLES = "de|del|della|da|das|dos|du|des|di|la|las|los|le|van|von|der|den|ter|bin|al|el|i"
PARTICLES_OF_A_NAME = f"{PARTICLES}|do|dei|dal|ten|zu|bint|ibn|y|e"
NAME_ON_A_TICKET = re.compile(
    r"\b([A-Z]{2,30})/([A-Z]{2,30}(?: [A-Z]{2,30})??) (?:MRS?|MS|MISS|MSTR|DR)\b"
)
NUMBER_OF_A_PERSON = re.compile(
    r"(?i)(?:user|cust(?:omer)?|client|member|patient|account|tel)[\W_]?\d{4}"
)
STARTS_A_QUESTION = re.compile(
    r"(?:Will|May|Can) (?:I|you|we|he|she|it|they|the|there|this|that|my)\b"
)

INTRODUCES_A_NAME = re.compile(
    r"(?i)(?:\b(?:(?:my|her|his|full|first|last|sur) ?name(?: is|'s|:)|name ist|hei(?:ß|ss)[et]|llam[oa]"
    r"|nombre (?:es|de)|apellido es|appelle|nom (?:est|de)|chiamo|nome [eé]|naam is|зовут|اسمي|שמי"
    r"|(?:mrs?|ms|miss|dr|prof|herrn?|frau|sra?|srta|señora?|doña|don|mme|mlle|madame|monsieur)\.?)"
    r"|(?-i:\bM\.))[ *]+\Z"
)
RELATIONS = (
    r"wife|husband|partner|(?:grand|step)?(?:son|daughter|mother|father)|(?:girl|boy)?friend|ex|mum|mom"
    r"|dad|brother|sister|aunt|uncle|niece|nephew|cousin|fianc[ée]e?|colleague|neighbou?r|mann|sohn"
    r"|tochter|mutter|vater|bruder|schwester|nachbar(?:in)?|kolleg(?:e|in)"
    r"|(?:hij|herman|espos|vecin|amig)[oa]|marido|mujer|pareja|novi[oa]|compañer[oa]|conjointe?"
    r"|compagn(?:e|on)|collègue|madre|padre|fils|fille|mari|femme|m[eè]re|p[eè]re|fr[eè]re"
    r"|s(?:œ|oe)ur|voisine?|amie?"
)
MAY_INTRODUCE_A_NAME = re.compile(
    r"(?i)\b(?:i am|i'?m|it'?s|this is|named|ich bin|hier ist|soy|suis|c'est|sono|sou|name:|nom ?:"
    r"|hi|hello|dear|thanks|thank you|regards|hallo|danke|liebe[r]?|gr[uü](?:ß|ss)e?|hola|gracias"
    rf"|saludos|bonjour|merci|cordialement|passenger|customer|moi|{RELATIONS})"
    r"[ ,*]+\Z"
)
BEFORE_A_PLACE = re.compile(
    r"\b(?:to|from|in|at|near|via|nach|aus|à|desde|San|New|Los|Las|Fort) \Z"
)
OF_BIRTH = re.compile(
    r"(?i)\bd\.?o\.?b\b|birth|\bb-?day|\bborn\b|\bturn(?:s|ed|ing)? \d\d? on"
    r"|\bgeb(?:\b|oren|urt|oorte|dat)|\bnac[ií](?!onal)"
    r"|cumplea|\bnaiss|\bn[ée]e? (?:le|en)\b|anniversaire|nasc|\bnat[oa] il|compleanno|aniversário"
    r"|生年|誕生|出生|生まれ|生日"
)

_STREET_AFTER = (
    "street|st|road|rd|avenue|ave|drive|dr|lane|ln|boulevard|blvd|way|court|ct|place|pl|close"
    "|terrace|crescent|square|gardens|grove|circle|trail|parkway|highway|mews|row|walk|hill"
)
_STREET_BEFORE = (
    "rue|avenue|av|avda|boulevard|bd|chemin|impasse|allée|quai|place|route|cours|calle|c/|carrer"
    "|avenida|plaza|paseo|camino|carretera|ronda|travesía|via|viale|piazza|corso|rua"
    "|carrera|cra|pasaje|calzada|privada|boul|résidence|square|passage|sentier|lotissement|montée"
)
_STREET_ENDING = (
    r"stra(?:ß|ss)e|str\.?|weg|platz|allee|gasse|ring|damm|ufer|chaussee|markt|steig|pfad|graben"
    "|straat|laan|gracht|gatan|vägen|vej|gade"
)
_FLAT = (
    "apt|apartment|suite|unit|flat|floor|piso|puerta|bajo|izq|izquierda|dcha|derecha|depto|col"
    "|colonia|apto|dpto|izda|esc|int|app|appt|bât|bâtiment|étage|bis|ter|og|whg|wohnung|cedex|cp|no|nº|n°"
)
ADDRESS_WORD = re.compile(
    f"(?i){_STREET_AFTER}|{_STREET_BEFORE}|{_STREET_ENDING}|{_FLAT}|{PARTICLES}|the|am|an|im|in|en|à|d|l|c|x|y|º|ª"
)
KIND_OF_STREET = re.compile(f"(?i){_STREET_AFTER}|{_STREET_BEFORE}|{_STREET_ENDING}")
KIND_BEFORE_ITS_NAME = re.compile(f"(?i){_STREET_BEFORE}")
STREET_ENDING = re.compile(f"(?i)(?<=..)(?:{_STREET_ENDING})$")
_HOUSE = r"\d{1,5}(?:[-/]\d+| ?[a-zA-Z]\b)?"
_NAMED = rf"(?:(?:(?:{PARTICLES}) |[dl]['\u2019])*(?:{PROPER}|\d+(?= de )) ?){{1,4}}"
_STREET = (
    rf"{_HOUSE},? (?:(?:{PROPER}|\d+(?:st|nd|rd|th))\.? ){{1,3}}(?i:{_STREET_AFTER})\b"
    rf"|{_HOUSE} (?:[a-z]{{4,}} ){{1,2}}(?:street|road|avenue|lane|ave|rd|st|blvd|crescent)\b"
    rf"|(?:{PROPER}(?<=er) |(?:Am|Im|An der) )?"
    rf"(?:(?:{LETTER}|-){{3,40}}(?!ring)|(?=[A-Z])(?:{LETTER}|-){{0,40}})"
    rf"(?i:{_STREET_ENDING}) {_HOUSE}(?![\d.,:]\d)"
    rf"|(?:(?:Am|Im|Zum|Zur|(?:An|In|Auf) de[rmn]) )?(?:{PROPER} ){{1,2}}{_HOUSE}(?=, ?\d{{4,5}} {PROPER})"
    rf"|{_HOUSE}(?: bis| ter)?,? (?i:{_STREET_BEFORE})\.? "
    rf"(?:{_NAMED}|(?:(?:{PARTICLES}) )+{LETTER}+)"
    rf"|(?i:{_STREET_BEFORE})\.? ?{_NAMED},? ?(?:n[º°o.]+ ?|#)?{_HOUSE}"
    rf"|(?i:calle|carrera|cra|avenida|av)\.? \d+\w? (?:#|N[oº°]\.?) ?{_HOUSE}(?: [xy] \d+)*"
    rf"|(?<![\d.] )(?!19|20)\d{{5}}(?= {PROPER}(?:[,.\"]|$))"
    rf"|{_HOUSE},? (?:(?:{LETTER}|[.'-])+ ){{0,4}}{LETTER}+"
    rf"(?=, (?:\d{{4,5}} {PROPER}|(?:{PROPER},? ){{1,3}}[A-Z]{{2,3}} \d{{4,5}}))"
    rf"|(?i:ул(?:иц\w+|\.)|проспект\w*) {PROPER}(?:,? (?:(?:дом|д\.|кв\w*\.?) ?)?\d+)+"
    rf"|(?:calle|c/|avenida|rua) (?:{LETTER}+ ){{1,4}}{_HOUSE}"
)
_REST_OF_IT = (
    rf"(?:(?:(?<= )|,? )(?:(?:in|en|à|de) )?"
    rf"(?:(?i:{_FLAT})\b\.?|#?[A-Z]{{0,2}}\d[\dA-Zºª°.-]*(?<!\.)(?![a-z])"
    rf"|(?<=\d{{5}} ){LETTER}{{4,}}(?=[,.]|$)|(?!I\b){PROPER}|\({PROPER}\)))*"
)
ADDRESS = re.compile(rf"(?<![\w-])(?:{_STREET}){_REST_OF_IT}")
_POSTCODE = r"\b(?:[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}|[A-Z]\d[A-Z] \d[A-Z]\d)\b"
POSTCODE = re.compile(f"(?i){_POSTCODE}")
_PLACE = rf"(?!I\b){PROPER}(?: (?:(?:on|upon|under|the|next) ){{0,2}}(?!I\b){PROPER}){{0,3}}"
_SURELY_A_STREET = (
    "Street|Road|Rd|Lane|Avenue|Crescent|Terrace|Mews|Close|Gardens|Grove|Cottages?|Farm"
)
ADDRESS_WITHOUT_A_NUMBER = re.compile(
    rf"(?<![\w-])(?:(?:{PROPER} ){{1,2}}(?:{_SURELY_A_STREET})(?:(?:, ?|,?\n| in ){_PLACE}){{1,3}}"
    rf"|(?:(?<=\bto )|(?<=\bat )|(?<=\bis ))(?!(?:the|an?|my|y?our|this|that|one|which) )"
    rf"[a-z]{{3,20}} (?:street|road|lane|avenue), [a-z]{{3,20}}(?: [a-z]{{3,20}})?(?=[,.]|$)"
    rf"|(?:{_PLACE}(?:, ?|,?\n)){{0,3}}{_PLACE}(?=,?\s{_POSTCODE}))(?![\w-])"
)
"""What follows a street's name, or leads up to a postcode, is a place even if its words are plain."""
HOME = re.compile(
    r"\b(?i:(?:live|lives|living) (?:in|at|on)|village (?:of|called|is)|address is|wohnen? (?:in|im|am)"
    rf"|viv(?:o|imos) en|habit(?:e|ons) à) ({_PLACE}(?:, {_PLACE}){{0,3}})(?![\w-])"
)
_NO_PARTICLE = "\u3005\u30a0-\u30ff\u3400-\u9fff"
UNSPACED_ADDRESS = re.compile(
    rf"[{_NO_PARTICLE}]{{1,12}}(?:[市区町村郡路街][{_NO_PARTICLE}がつの]{{0,14}}|(?=\d+丁目))"
    r"\d+(?:(?:丁目|番地?|条[東西南北]?|[-\u2212\uff0dー])\d*)*(?<![月日時])(?![\d月日時年円件個名])[号弄]?"
    rf"(?:[ \u3000]?[{_NO_PARTICLE}A-Za-z]{{2,16}} ?\d+(?:号室?|階|F)?)?"
)
UNSPACED_ADDRESS_WORDS = "都道府県市区町村郡丁目番地号室階条路街省弄"
HONORIFICS = ("さん", "様", "さま", "ちゃん", "くん", "君", "氏", "先生", "と申", "名義")
JAPANESE_NAME = re.compile(
    r"(?:(?<=息子の|同居の|友人の|同僚の)|(?<=[娘孫妻夫母父兄姉弟妹]の)|(?<=名前は)"
    r"|(?<![\u3400-\u9fff])(?=[\u3400-\u9fff]{2,6}と申し)"
    r"|^(?=[ぁ-ん]{2,4}(?:ちゃん|くん)))"
    r"([\u3400-\u9fff]{2,6}|[\u30a1-\u30fc]{2,10}|[ぁ-ん]{2,4}?)(?=と申し|ちゃん|くん|です|さん|[がはをにの]|$)"
)
"""A name that the dictionary takes for other words, as it does most in hiragana."""
NAME_IN_HIRAGANA = re.compile(
    "(?<![ぁ-ん])([ぁ-ん]{2,5})[ \u3000]([ぁ-ん]{2,4}?)(?=です|と申し|といい|さん|$)"
)
KOREAN_NAME = re.compile("(?:^|(?<= ))([가-힣]{3})(?=님|씨|입니다|이라고| 고객|$)")
THAI_NAME = re.compile(
    "(?:ชื่อ ?|^(?=.{2,10} .{2,14}$))([\u0e01-\u0e4e]{2,10})(?: ([\u0e01-\u0e4e]{2,14}))?(?= |$)"
)
CHINESE_NAME = re.compile(
    r"(?:我叫|名字是|姓名[是:\uff1a]?)([\u3400-\u9fff]{2,3})|([\u3400-\u9fff])(?=先生|女士|小姐)"
)

_PASSWORD = (
    r"pas+ ?(?:w(?:or|ro|o|r)[dt]|code|phrase)|kennwort|pwd?|contrase[ñn]a|clave|mot de passe"
    "|mdp|senha|wachtwoord|пароль|token|secret|key"
)
SECRET_CUE = re.compile(rf"(?i)(?<![a-z])(?:{_PASSWORD})(?![a-z])|パスワード|合言葉|密码")
NAMES_THE_SECRET = re.compile(
    r"(?i)(?:[:=\uff1aは是]|\b(?:is|was|to|ist|war|lautet|es|era|est|était|é))[ *]*\Z"
)
STATE_OF_A_SECRET = re.compile(
    r"(?i)\w+(?:ed|ing|ly|able|ado|ada|ida|mente|é|ée|ment)|ge\w+(?:t|en)|(?:in|un|ab)\w+"
    r"|wrong|correct\w*|valid\w*|weak|strong|reset|secure|case|sensitive|falsch|korrekt|gültig|faux|erron\w+"
)
PIN = re.compile(
    r"(?i)(?:(?<![a-z])(?:pin|puk|cvv|cvc|code|c[oó]digo|clave|geheimzahl|ending|ends|endet|termina\w*)"
    rf"(?![a-z])|暗証番号|末尾|下4桁)[^\d.\n。]{{0,30}}?(?<![\w.,])(\d{{3,8}})(?![\d.,]\d|[^\W{UNSPACED}])"
)
SHAPED_SECRET = re.compile(
    r"Bearer ([\w.~+/-]{16,})"
    r"|(eyJ[\w-]{8,2000}\.eyJ[\w-]+\.[\w-]+)"  # a JSON web token
    r"|k_(?:live|test)_(\w{16,})"
    r"|PRIVATE KEY-----\s+([\w+/=\s]{16,}[\w+/=])"
    r"|://[^\s/:@]{0,64}:([^\s/@]{4,256})@"
)
ASKS_FOR_A_SECRET = re.compile(
    rf"(?i)(?:\b(?:{_PASSWORD}|pin|cvv|cvc|maiden name|security (?:question|answer|code))\b"
    r"|パスワード|暗証番号)"
    r"[^.!?。]{0,40}[?\uff1f:]\W*\Z"
)
ASKS_FOR_A_DETAIL = re.compile(
    r"(?i)\b(?:your|ihre?n?|deine?n?|su|tu|votre) (?:\w+ ){0,2}(?:(?:sur|nach|vor)?namen?|nombre|nom"
    r"|address|adresse|dirección|post ?code|zip(?: code)?|plate|registration)\b[^.!?。]{0,40}[?:]\W*\Z"
)
DIGIT_IN_WORDS = (
    "zero|oh|one|two|three|four|five|six|seven|eight|nine|null|eins|zwei|drei|vier|fünf|sechs|sieben|acht"
    "|neun|cero|uno|dos|tres|cuatro|cinco|seis|siete|ocho|nueve|zéro|un|deux|trois|quatre|cinq|sept|huit|neuf"
)
SPELT_OUT = re.compile(
    rf"\b(?:[A-Z][ -]){{3,40}}[A-Z]\b|(?i:\b(?:(?:{DIGIT_IN_WORDS})[ ,-]+){{3,30}}(?:{DIGIT_IN_WORDS})\b)"
)
"""A name or a number, as it is dictated."""
SPELT_OUT_EMAIL = re.compile(
    r"(?i)\b([\w.-]{2,64}) ?[(\[ ](?:at|arroba|arobase)[)\] ] ?"
    r"([\w-]{2,64}) ?[(\[ ](?:dot|punto|punkt|point)\b"
)
HANDLE = re.compile(r"(?<![\w@.])@([A-Za-z][\w.]{2,30}\w)")

OF_A_CUSTOMER = re.compile(
    r"(?i)(?:customer|user|caller|client|member|patient|guest|kund(?:e|in)|nutzer|cliente|usuario"
    r"|utilisateur|顧客|お客様|ユーザー)(?:'s|s)?(?: ?\w+){0,2} ?(?:[:=\uff1aは]|\b(?:is|ist|es|est)\b)"
    r"|(?:talking|speaking|chatting) (?:to|with)|(?:signed|logged) in as|sprichst mit|hablas con"
    r"|parles? (?:à|avec)|^\W*(?:name|nombre|nom|氏名)\W*[:=]"
)
"""A sentence of a system prompt that tells of the customer at hand."""
