"""The Lua that makes the Valkey store's writes atomic. A script is never undone, so each checks before it writes.

A full server refuses a script only if its first write takes memory. Those needed to make room begin with a removal.
"""

SESSION_FIELDS = ("user", "seq", "run", "updated", "first")

_NOW = "local time = redis.call('TIME'); local now = time[1] + time[2] / 1e6\n"

RENEW = (
    _NOW
    + """
local owners, owner, seconds = unpack(ARGV)
redis.call('ZREMRANGEBYSCORE', owners, '-inf', now)
redis.call('ZADD', owners, now + seconds, owner)
"""
)

CLAIM = (
    _NOW
    + f"""
local owners, owner, everyone = ARGV[1], ARGV[2], ARGV[3]
local granted = {{}}
for at = 4, #ARGV, 6 do
    local key, token, create, member, users, user = unpack(ARGV, at, at + 5)
    if create == '1' and redis.call('HSETNX', key, 'first', 1) == 1 then
        redis.call('SADD', everyone, member)
        if users ~= '' then
            redis.call('HSET', key, 'user', user)
            redis.call('SADD', users, member)
        end
    end
    local exists, holder = unpack(redis.call('HMGET', key, 'first', 'owner'))
    local taken = holder and holder ~= owner and tonumber(redis.call('ZSCORE', owners, holder) or 0) > now
    if exists and not taken then
        redis.call('HDEL', key, 'lease')
        redis.call('HSET', key, 'owner', owner, 'lease', token)
        table.insert(granted, redis.call('HMGET', key, {", ".join(map(repr, SESSION_FIELDS))}))
    else
        table.insert(granted, false)
    end
end
return granted
"""
)

FREE = """
for at = 1, #ARGV, 2 do
    if redis.call('HGET', ARGV[at], 'lease') == ARGV[at + 1] then redis.call('HDEL', ARGV[at], 'owner', 'lease') end
end
"""

# The arguments are a count of checks, the checks, and then commands, each led by its length. A check is (hash, field,
# expected, reserve). The field must equal what is expected ('' if absent) or, to reserve it, be absent or begin with
# that. Returns the number of the check that failed, or 0 once all the commands have run.
CHECKED = """
local checks, reserved = tonumber(ARGV[1]), {}
for number = 1, checks do
    local key, field, expected, reserve = unpack(ARGV, 4 * number - 2, 4 * number + 1)
    local found = redis.call('HGET', key, field)
    if reserve == '1' then
        local name = key .. ':' .. field
        reserved[name] = found or reserved[name] or expected
        if reserved[name]:sub(1, #expected) ~= expected then return number end
    elseif (found or '') ~= expected then
        return number
    end
end
local at = 4 * checks + 2
while at <= #ARGV do
    local last = at + ARGV[at]
    redis.call(unpack(ARGV, at + 1, last))
    at = last + 1
end
return 0
"""

POST = """
local letters, inbox, key, payload = unpack(ARGV)
if redis.call('HSETNX', letters, key, payload) == 0 then return 0 end
return redis.call('ZADD', inbox, redis.call('HLEN', letters), key)
"""
