import { createClient } from "redis";

const redis = await createClient({ url: process.env.REDIS_URL }).connect();
console.log(await redis.bf.add("seen", "req-17")); // true: it is new
console.log(await redis.bf.mExists("seen", ["req-17", "req-18"])); // [ true, false ]
await redis.close();
