"""What the names of id columns and files say about the kind of node that they hold."""

import re
from pathlib import Path


def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDS = _vocabulary(
    "id ids idx index key no nr num number code uuid guid name numeric hash pk fk node nodes "
    "vertex vertices entity unnamed col column"
)
_FROM = _vocabulary("source src from start origin orig")
_TO = _vocabulary("target tgt trg dst dest destination to end")
_SIDES = _vocabulary("head tail left right first second one two in out lhs rhs sink")
_ROLES = _vocabulary(
    "cited citing cite citation reference referenced ref parent child neighbor neighbour other "
    "related similar linked link connected connection next prev previous peer partner dependency "
    "dependent predecessor successor ancestor descendant input output upstream downstream subject "
    "object ego alter match duplicate original reply"
)
"""What a node is to another of its own kind."""
_PEOPLES_ROLES = _vocabulary(
    "follower followee followed following follow friend know contact sender receiver recipient "
    "payer payee counterparty beneficiary originator caller callee manager boss supervisor mentor "
    "mentee referrer referee referred inviter invitee rater ratee trustor truster trustee lender "
    "borrower coauthor collaborator colleague"
)
_PEOPLE = _vocabulary(
    "user customer client account person member author actor director employee student teacher "
    "patient doctor reviewer owner creator player visitor subscriber buyer seller worker developer"
)
_THINGS = _vocabulary(
    "item product sku asin article movie film book song track album artist video game app ad post "
    "comment review page paper document venue conference journal topic term keyword tag genre "
    "category brand shop store merchant business restaurant hotel listing company organisation "
    "organization institution group team community channel subreddit forum course job skill "
    "project repo repository event order transaction session device card phone email ip address "
    "location city country place poi gene protein drug disease compound recipe question news"
)
_SHORT = {"uid": "user", "iid": "item", "people": "person", "cust": "customer", "acct": "account"}
_KNOWN = _ROLES | _PEOPLES_ROLES | _PEOPLE | _THINGS
_PARTS = _vocabulary(
    "part shard chunk batch file data table list header old new later latest more extra rest train "
    "training val valid validation test day week month year today yesterday jan january feb "
    "february mar march apr april may jun june jul july aug august sep sept september oct october "
    "nov november dec december mon monday tue tuesday wed wednesday thu thursday fri friday sat "
    "saturday sun sunday"
)
"""Words by which the files of one table differ."""


def words(name: str) -> list[str]:
    """A name's words in lower case, without digits and lone letters."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return [word for word in re.findall(r"[^\W\d_]+", spaced) if word[1:] or not word.isascii()]


def file_words(path: object) -> list[str]:
    """The words of a file's or a sheet's name that its table's other files would share."""
    name = Path(str(path)).name
    name = name.rpartition("#")[2] if "#" in name else re.sub(r"(\.\w{1,8})?(\.gz)?$", "", name)
    return [word for word in words(name) if word not in _PARTS]


def singular(word: str) -> str:
    word = _SHORT.get(word, word)
    if word in _KNOWN or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word[:-1] in _KNOWN:
        return word[:-1]
    return re.sub(r"ies$", "y", re.sub(r"(?<=ch|sh|ss)es$|(?<=x)es$|(?<!ie)s$", "", word))


def noun(name: str) -> str:
    """What a column holds the ids of: "item" for rated_item_id, and "" for source or node1."""
    if space := re.search(r"ID\((.+)\)", name):  # Neo4j's
        return space[1].casefold()
    plain = _IDS | _FROM | _TO | _SIDES
    found = [_without_id(word) for word in words(name)]
    found = [singular(word) for word in found if word not in plain]
    known = [word for word in found if word in _PEOPLE | _THINGS]
    return known[-1] if known else "_".join(word for word in found if word not in _ROLES)


def _without_id(word: str) -> str:
    bare = re.sub(r"(?:node)?id$", "", word)
    return bare if bare in _KNOWN | _IDS | _FROM | _TO else word


def is_person(noun: str) -> bool:
    return noun in _PEOPLE or noun in _PEOPLES_ROLES


def is_thing(noun: str) -> bool:
    return noun in _THINGS


def is_role(noun: str) -> bool:
    """Whether the word leaves the kind open, as "follower" does."""
    return not noun or noun in _PEOPLES_ROLES


def is_relative(name: str) -> bool:
    """Whether a column is named after what its nodes are to those of the other column."""
    return any(singular(_without_id(word)) in _ROLES | _PEOPLES_ROLES for word in words(name))


def are_one_kind(first: str, second: str) -> bool | None:
    """Whether two nouns name one kind of node; None if the words do not tell."""
    pair = {first, second}
    if len(pair) == 1 or "" in pair or pair == {"buyer", "seller"}:
        return True
    if any(map(is_thing, pair)) and all(is_thing(own) or is_person(own) for own in pair):
        return False
    if all(map(is_person, pair)) and any(map(is_role, pair)):
        return True
    roots = {re.sub(r"(?:ee|ed|er|or|ing|e)$", "", own) for own in pair}  # as in liker and liked
    return True if len(roots) == 1 else None


def side(name: str) -> int:
    """-1 for a column of sources, 1 for one of targets, and 0 if its name does not tell."""
    found = {_without_id(word) for word in words(name)}
    return bool(found & _TO) - bool(found & _FROM)


def is_id_name(name: str) -> bool:
    found = words(name)
    is_marked = bool(found) and (found[-1] == "id" or _without_id(found[-1]) != found[-1])
    return is_marked or bool(side(name)) or (len(found) == 1 and singular(found[0]) in _KNOWN)
