title Softmax over three classes
input X[n,d] "two measurements of a leaf", Y[n,K] onehot "its tree"
param W[d,K] "a column of weights for each tree", b[K] "biases"
Z = X @ W + b                    # a score for each class
P = softmax(Z)                   # the probability of each class
loss L = -sum(Y*log(P))/n        # cross-entropy
train adam lr = 0.05, epochs = 60, batch = 12, holdout = 0.25

# The rows are made up.
data X = [
    [-0.7, -0.5], [1.7, -0.9], [0.3, 0.4], [-0.4, -0.6], [1.3, -0.2], [0.0, 1.0],
    [-0.5, -0.6], [0.7, -0.3], [-1.0, 2.2], [-1.3, -0.7], [2.6, 0.7], [0.1, 1.6],
    [-0.5, 0.3], [1.1, -0.5], [0.7, 1.4], [-0.7, -0.3], [0.5, -1.1], [-1.6, 1.0],
    [-0.4, -1.4], [1.9, 0.0], [0.0, 1.2], [-1.2, -1.2], [1.0, -0.6], [0.4, 1.7],
    [-1.6, -0.2], [0.7, -0.7], [0.2, 1.2], [-1.3, -0.5], [0.9, -1.0], [-0.1, 1.8],
    [-1.3, 0.4], [1.3, -2.4], [-0.3, 2.2], [-1.2, -1.0], [0.7, 0.2], [0.6, 1.6],
    [-0.9, 0.2], [1.7, -1.3], [0.5, 1.3], [-1.3, -0.2], [1.2, -2.4], [0.9, 1.8],
    [-1.3, -0.9], [1.3, -1.4], [0.2, 1.1], [-1.4, -1.3], [0.8, 0.1], [0.8, 1.5]
]
data Y = [
    "ash", "elm", "oak", "ash", "elm", "oak", "ash", "elm", "oak", "ash",
    "elm", "oak", "ash", "elm", "oak", "ash", "elm", "oak", "ash", "elm",
    "oak", "ash", "elm", "oak", "ash", "elm", "oak", "ash", "elm", "oak",
    "ash", "elm", "oak", "ash", "elm", "oak", "ash", "elm", "oak", "ash",
    "elm", "oak", "ash", "elm", "oak", "ash", "elm", "oak"
]
