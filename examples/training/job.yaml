# Trains on two nodes of the pool `train` in examples/platforms/Pulumi.research.yaml. The runtime brings the rest.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: spirals
  namespace: vision
spec:
  runtimeRef:
    name: torch-train
  trainer:
    image: registry.example.com/spirals:1.0  # yours, with PyTorch, the EFA libraries and train.py
    command: [torchrun, train.py]
    numNodes: 2
