"""English words that must not be taken for a name or a password just because someone has them as one."""

_NO_NAME = """
    a about access account accounts admin administrator after agent alerts all and anonymous any api app are as at
    automation be been billing bot but by can cc co company contact corp corporation customer customers dear default
    deleted delivery demo department desk email express for from get gmbh group guest has have hello help here hi in inc
    info invalid is it llc llp ltd mail manager member missing my name new newsletter no none noreply not notifications
    of office on or orders our owner plc please provided reply required root sales same security send sender server
    service services shipping shop sir site staff standard store support system team test tester thanks that the this
    to unknown us user users valued via was we with write you your
"""
_ALSO_NAMES = """
    amber angel apple april archer art ash aspen august autumn baker ball banks bar barber bass bay beach bean bear bell
    berry best bill bird bishop black block blue bond book booth boss box branch brand brewer bridge bright brook brooks
    brown buck bud burns bush butler cain call camp candy cannon card carpenter case cash castle chance chase cherry
    child chip church clay cliff close cloud coffee cook copper cotton craft crane crew cross crystal daisy dale dash
    dawn day dean diamond do dot dove down drew duke early earl east eve faith fall farmer fast fern field fields fine
    fish fisher flint flower ford forest fox frank free french friday friend frost gale gardener gates gay gene ginger
    glass go gold golden good grace grand grant gray green grey guy hale hall hand hardy harmony hart hawk hay hazel he
    head heart heath heather hill holly honey hood hope horn house hunt hunter iris ivory ivy jack jade jan jasmine jay
    jean jet job joy judge july june just key king knight lake lamb lance land lane large last law leaf light lily line
    link list little lock long lord love low lucky major man maple mar march mark marsh mason master max may meadow
    melody mercy miles mill miller mills min mint money moon more moss nick noble north oak ocean olive opal page park
    parks pat patience pearl penny pepper pike pine plant poppy port porter post power price prince queen rain ray read
    red reed rice rich river rivers rob rock rose ruby rush rust sage salt sandy scarlet shell short silver sky slate
    small smart snow so son song south spark sparks spring star state steel sterling still stone storm street strong sue
    sugar summer sun sunday swift table tan tea temple tiger time tower true victor violet wade walker wall ward water
    waters weeks wells west white wild will willow wind winter wise wolf wood woods word young
"""
_ALSO_PASSWORDS = """
    bad blank changed common correct denied empty error example expired failed failure forbidden hidden incorrect length
    letters login message mismatch nothing number pass password passwords private public rejected secret secure simple
    something string testing token unauthorized username valid weak welcome wrong
"""

NO_NAME_WORDS = frozenset(_NO_NAME.split())
"""Words that show a text to be a sentence, a role or a company."""
EVERYDAY_WORDS = NO_NAME_WORDS.union(_ALSO_NAMES.split(), _ALSO_PASSWORDS.split())
