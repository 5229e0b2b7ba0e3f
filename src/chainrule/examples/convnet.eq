title A small convolutional classifier
input X[B,C,8,8] "a batch of images", y[B] in K "their classes"
param F[O,C,3,3] "filters", c[O] "their biases", W[O*16,K] "weights of the classifier"
Z = conv2d(X, F, c, padding = 1) # each filter at each position
A = relu(Z)                      # feature maps
M = max_pool2d(A, 2)             # the largest of each 2 × 2 block
S = reshape(M, B, O*16) @ W      # logits
P = softmax(S)                   # probabilities
loss L = -mean(log(P[i,y[i]]), i) # cross-entropy
