import * as eksgpu from "@pulumi/eks-gpu";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();

const platform = new eksgpu.GpuPlatform(pulumi.getStack(), {
    environment: "dev",
    gpuPools: {
        embed: {
            instanceType: "g6.2xlarge",
            nodes: { min: 1, max: 2 },
            sharing: { mode: eksgpu.SharingMode.TimeSlicing, replicas: 4 },
        },
    },
    triton: {
        embedder: { pool: "embed", models: "../../models/example", apiKey: "embedder" },
    },
    secrets: { embedder: config.requireSecret("embedderKey") },
});

export const endpoint = platform.triton.apply((services) => services.embedder.httpEndpoint);
// Where other teams' PlatformReference looks.
export const eksGpu = platform.stackOutputs;
